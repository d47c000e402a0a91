#pragma once

#include <QLabel>

#include "app/window/document.h"

namespace quantscope {

/// Says which runtimes load the export of the current setting, together with that export's size. It
/// says nothing until the export has been laid out.
class RuntimeLine : public QLabel {
 public:
  explicit RuntimeLine(Document& document);

 private:
  void follow();

  Document& document_;
  RequestTracker planning_{document_.scheduler()};
};

}  // namespace quantscope
