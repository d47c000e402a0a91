#include "widgets/settings/settings_panel.h"

#include <QBoxLayout>
#include <QCheckBox>

#include "engine/text.h"
#include "widgets/common/labels.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/settings/scheme_editor.h"

namespace quantscope {

SettingsPanel::SettingsPanel()
    : title_(new ElidedLabel("", Qt::ElideMiddle)),
      facts_(new ElidedLabel("muted")),
      synthetic_(wrappingLabel("badge")),
      scheme_(new SchemeEditor),
      all_(new QCheckBox("Quantize all tensors")),
      device_(new SegmentedControl("device", {"Auto", "GPU", "CPU"})) {  // As DeviceChoice.
  title_->setObjectName("modelTitle");
  title_->setFont(scaledFont(1.15, true));
  title_->setText("No model");
  facts_->setText("Open one, or drop it here");
  synthetic_->setObjectName("synthetic");
  synthetic_->setText("Synthetic random weights. Open a real model, or drop one here.");
  all_->setObjectName("all");
  all_->setToolTip("Quantize biases, norms and small tensors too.");
  device_->setAccessibleName("Device");
  device_->setToolTip("Auto takes the GPU where there is one. All devices give the same bytes.");

  auto* content = new QWidget;
  content->setObjectName("settings");
  auto* column = new QVBoxLayout(content);
  column->setContentsMargins(14, 6, 12, 4);
  column->setSpacing(4);
  column->addWidget(title_);
  column->addWidget(facts_);
  column->addWidget(synthetic_);
  column->addSpacing(12);
  column->addWidget(scheme_);
  column->addStretch();
  column->addSpacing(8);
  column->addWidget(all_);
  column->addSpacing(8);
  column->addWidget(plainLabel("Device", "muted"));
  column->addWidget(device_);
  synthetic_->hide();

  setWidget(content);
  setWidgetResizable(true);
  setFrameShape(QFrame::NoFrame);
  setFocusPolicy(Qt::NoFocus);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setFixedWidth(fontMetrics().horizontalAdvance('0') * 30);

  connect(scheme_, &SchemeEditor::edited, this, &SettingsPanel::announceRecipe);
  connect(all_, &QCheckBox::clicked, this, &SettingsPanel::announceRecipe);
  connect(device_, &SegmentedControl::chosen, this,
          [this](int index) { emit deviceChosen(static_cast<DeviceChoice>(index)); });
}

void SettingsPanel::setModel(const Model& model) {
  const Catalogue& catalogue = model.catalogue();
  std::int64_t weights = 0;
  for (const TensorInfo& tensor : catalogue.tensors) weights += tensor.elements();
  const QString title = toQString(catalogue.title);
  title_->setText(title.section('/', -1));  // Without the publisher.
  title_->setToolTip(plainToolTip({title, fromPath(catalogue.path)}));
  facts_->setText(toQString(formatRoughCount(weights) + " weights · " + catalogue.format));
  synthetic_->setVisible(catalogue.synthetic);
}

void SettingsPanel::setRecipe(const Recipe& recipe) {
  recipe_ = recipe;
  scheme_->setChoice(recipe.defaultScheme);
  all_->setChecked(recipe.all);
}

void SettingsPanel::setDevice(DeviceChoice choice) {
  device_->setCurrent(static_cast<int>(choice));
}

void SettingsPanel::announceRecipe() {
  recipe_.defaultScheme = scheme_->choice();
  recipe_.all = all_->isChecked();
  emit recipeEdited(recipe_);
}

}  // namespace quantscope
