#pragma once

#include <QDialog>
#include <memory>

namespace quantscope {

class FixedResults;

/// Lists the tensors that a comparison leaves out.
class UnmatchedDialog : public QDialog {
 public:
  UnmatchedDialog(const std::shared_ptr<const FixedResults>& comparison, QWidget* parent);
};

}  // namespace quantscope
