#pragma once

#include <QLabel>

#include "app/window/job.h"

namespace quantscope {

class Document;

/// Says which runtimes load the export of the current setting, together with that export's size. It
/// says nothing until the export has been laid out.
class RuntimeLine : public QLabel {
 public:
  explicit RuntimeLine(Document& document);

 private:
  void follow();

  Document& document_;
  Job planning_;
  bool planned_ = false;  ///< For the results that are shown, if only on its way.
};

}  // namespace quantscope
