#include "widgets/settings/calibration_control.h"

#include <QBoxLayout>
#include <QPushButton>

#include "engine/calibration/measure.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/wording.h"

namespace quantscope {

CalibrationControl::CalibrationControl() : measure_(wrappingLabel("muted")) {
  measure_->setObjectName("measure");
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(3);
  column->addWidget(measure_);
  addSlot(&Preparation::imatrix, "Imatrix", "importance matrix",
          "A file from llama-imatrix. It weights the error by how much each input is used, and "
          "steers every search for a scale.");
  addSlot(
      &Preparation::activations, "Activations", "activations",
      "Sample inputs of the layers, as safetensors or npz. They give each layer's output error.");
}

void CalibrationControl::addSlot(File file, const QString& name, const QString& title,
                                 const QString& explanation) {
  QPushButton* load = makeButton("load" + name, capitalized(title) + "…", explanation, "small");
  load->setAccessibleName("Load " + title);
  load->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  QPushButton* clear = makeButton("clear" + name, "×", "Do without the " + title + ".", "small");
  clear->setAccessibleName("Clear " + title);
  auto* row = new QHBoxLayout;
  row->addWidget(load, 1);
  row->addWidget(clear);
  static_cast<QBoxLayout*>(layout())->addLayout(row);
  clear->hide();
  slots_.push_back({file, title, load, clear});

  connect(clear, &QPushButton::clicked, this,
          [this, file, title] { emit fileChosen(file, {}, "clearing the " + title); });
  connect(load, &QPushButton::clicked, this, [this, file, title] {
    askForPath(*this, "Load " + title, folder_, QFileDialog::ExistingFile,
               [this, file, title](const std::filesystem::path& path) {
                 folder_ = fromPath(path.parent_path());
                 emit fileChosen(file, path, "loading the " + title);
               });
  });
}

void CalibrationControl::setModel(const Model& model) {
  const Measure measure = measureOf(model);
  measure_->setText("Measure: " + toQString(titleOf(measure)));
  measure_->setToolTip(plainToolTip({toQString(describe(measure))}));
  for (const Slot& slot : slots_) {
    const std::filesystem::path& path = model.catalogue().preparation.*slot.file;
    const int room = fontMetrics().horizontalAdvance('0') * 18;
    const QString name =
        fontMetrics().elidedText(toQString(path.filename().string()), Qt::ElideMiddle, room);
    slot.load->setText(path.empty() ? capitalized(slot.title) + "…" : withoutMnemonic(name));
    slot.clear->setVisible(!path.empty());
  }
}

}  // namespace quantscope
