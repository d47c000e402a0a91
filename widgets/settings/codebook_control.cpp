#include "widgets/settings/codebook_control.h"

#include <QBoxLayout>
#include <QFileDialog>
#include <QPushButton>

#include "widgets/common/controls.h"
#include "widgets/common/wording.h"

namespace quantscope {

CodebookControl::CodebookControl() : clear_(new QPushButton("Reset")) {
  setObjectName("codebook");
  auto* load = new QPushButton("From a file…");
  load->setObjectName("loadCodebook");
  load->setToolTip("One level from -1 to 1 for each code: JSON, plain numbers or .npy.");
  clear_->setObjectName("clearCodebook");
  clear_->setToolTip("Go back to the scheme's own levels.");
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 0, 0);
  row->addWidget(load, 1);
  row->addWidget(clear_);
  connect(load, &QPushButton::clicked, this, &CodebookControl::askForFile);
  connect(clear_, &QPushButton::clicked, this, &CodebookControl::cleared);
}

void CodebookControl::setCustom(bool custom) { clear_->setEnabled(custom); }

void CodebookControl::askForFile() {
  askForPath(*this, "Open a codebook", folder_, QFileDialog::ExistingFile,
             [this](const std::filesystem::path& path) {
               folder_ = fromPath(path.parent_path());
               emit fileChosen(path);
             });
}

}  // namespace quantscope
