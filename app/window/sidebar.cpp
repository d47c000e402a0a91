#include "app/window/sidebar.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QLabel>
#include <QPushButton>
#include <algorithm>

#include "app/window/runtime_line.h"
#include "engine/analysis/fixed_results.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/text.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/settings/calibration_control.h"
#include "widgets/settings/scheme_editor.h"
#include "widgets/settings/target_control.h"

namespace quantscope {
namespace {

constexpr auto kChangeOfTarget = "change of target";

}  // namespace

Sidebar::Sidebar(Document& document, RuleEditor& rules, const QList<QAction*>& calibrating,
                 QAction& refine)
    : document_(document),
      rules_(rules),
      title_(new ElidedLabel("", Qt::ElideMiddle)),
      facts_(new ElidedLabel("muted")),
      synthetic_(wrappingLabel("badge")),
      fixed_(wrappingLabel()),
      editable_(new QWidget),
      target_(new TargetControl),
      scheme_(new SchemeEditor),
      all_(new QCheckBox("Quantize all tensors")),
      ruleCount_(makeButton(
          "ruleCount", {},
          "The tensors that they match do not get the scheme above. Click to see them.", "link")),
      calibration_(new CalibrationControl(calibrating, refine)),
      device_(new SegmentedControl("device", {"Auto", "GPU", "CPU"})) {  // As DeviceChoice.
  title_->setObjectName("modelTitle");
  title_->setFont(scaledFont(1.15, true));
  title_->setText("No model");
  facts_->setText("Open one, or drop it here");
  synthetic_->setObjectName("synthetic");
  synthetic_->setText("Synthetic random weights");
  synthetic_->setToolTip(
      "The built-in sample is no trained model. Open a real one, or drop it here.");
  fixed_->setObjectName("fixedSetting");
  all_->setObjectName("all");
  all_->setToolTip("Quantize biases, norms and small tensors too.");
  ruleCount_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  device_->setAccessibleName("Device");
  device_->setToolTip("Auto takes the GPU where there is one. All devices give the same bytes.");
  layOut();
  connectControls();

  connect(&document, &Document::opened, this, &Sidebar::showModel);
  connect(&document, &Document::preparationChanged, this, &Sidebar::showPreparation);
  connect(&document, &Document::recipeChanged, this, &Sidebar::showRecipe);
  connect(&document.results(), &ResultStore::completed, this, &Sidebar::showCalibrationsEffect);
  connect(&document, &Document::deviceChanged, this,
          [this] { device_->setCurrent(static_cast<int>(document_.deviceChoice())); });
  connect(&rules, &RuleEditor::changed, this, &Sidebar::showRules);
  showPreparation();
  showRules();
}

void Sidebar::layOut() {
  editable_->setLayout(
      inColumn({target_, scheme_, all_, ruleCount_, new RuntimeLine(document_)}, 7));

  auto* content = new QWidget;
  content->setObjectName("settings");
  auto* column = new QVBoxLayout(content);
  column->setContentsMargins(14, 4, 12, 2);
  column->setSpacing(3);
  column->addWidget(title_);
  column->addWidget(facts_);
  column->addWidget(synthetic_);
  column->addSpacing(6);
  column->addWidget(fixed_);
  column->addWidget(editable_);
  column->addStretch();
  column->addSpacing(6);
  column->addWidget(calibration_);
  column->addSpacing(6);
  column->addLayout(inRow({plainLabel("Device", "muted"), {device_, 1}}, 8));
  synthetic_->hide();
  fixed_->hide();

  setWidget(content);
  setWidgetResizable(true);
  setFrameShape(QFrame::NoFrame);
  setFocusPolicy(Qt::NoFocus);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setFixedWidth(fontMetrics().horizontalAdvance('0') * 31);
}

void Sidebar::connectControls() {
  connect(scheme_, &SchemeEditor::edited, this,
          [this] { document_.setDefaultScheme(scheme_->choice()); });
  rules_.readCodebooksFor(*scheme_);
  connect(all_, &QCheckBox::clicked, this, [this](bool all) {
    Recipe recipe = document_.recipe();
    recipe.all = all;
    document_.setRecipe(recipe);
  });
  connect(calibration_, &CalibrationControl::searchRequested, this, [this] {
    document_.setRecipe(withSearch(document_.recipe()), "search for scales", Edit::Single);
  });
  connect(ruleCount_, &QPushButton::clicked, this, [this] { document_.showPage(Page::Rules); });
  connect(target_, &TargetControl::presetChosen, &rules_, &RuleEditor::usePreset);
  connect(target_, &TargetControl::targetChosen, this, &Sidebar::chooseTarget);
  // At each step, as an edit made while a target is prepared ends up below that target's step.
  connect(&document_.history(), &QUndoStack::indexChanged, this, [this](int index) {
    if (series_ &&
        (document_.history().undoText() != kChangeOfTarget || index <= series_->firstStep)) {
      series_.reset();
    }
  });
  connect(calibration_, &CalibrationControl::fileChosen, this,
          [this](CalibrationControl::File file, const std::filesystem::path& path,
                 const QString& what) {
            Preparation preparation = document_.wantedPreparation();
            preparation.*file = path;
            document_.setPreparation(preparation, what);
          });
  connect(device_, &SegmentedControl::chosen, this,
          [this](int index) { document_.useDevice(static_cast<DeviceChoice>(index)); });
}

void Sidebar::chooseTarget(const std::string& name) {
  Preparation preparation = document_.wantedPreparation();
  if (name == preparation.target) return;
  preparation.target = name;
  if (!series_) series_ = TargetSeries{document_.recipe(), document_.history().index()};
  document_.setPreparation(preparation, kChangeOfTarget, series_->recipe);
}

void Sidebar::showModel() {
  series_.reset();
  const PreparedModel& model = *document_.results().model();
  const Catalogue& catalogue = model.catalogue();
  std::int64_t weights = 0;
  for (const TensorInfo& tensor : catalogue.tensors)
    weights += tensor.tiedTo.empty() ? tensor.elements() : 0;
  const QString title = toQString(catalogue.title);
  title_->setText(title.section('/', -1));  // Without the publisher.
  title_->setToolTip(plainToolTip({title, fromPath(catalogue.path)}));
  facts_->setText(toQString(formatRoughCount(weights) + " weights · " + catalogue.format));
  synthetic_->setVisible(catalogue.synthetic);

  const FixedResults* fixed = document_.fixed();
  editable_->setVisible(!fixed);
  fixed_->setVisible(fixed != nullptr);
  if (!fixed) return target_->setModel(model);
  QString text = toQString(fixed->description);
  if (const auto& recipe = fixed->recipe) {
    text += "\n\nScheme: " + toQString(shortName(recipe->defaultScheme));
    if (!recipe->rules.empty()) text += ", with " + countText(std::ssize(recipe->rules), "rule");
  }
  fixed_->setText(text);
}

void Sidebar::showPreparation() {
  target_->setEnabled(document_.isEditable());
  calibration_->setEnabled(document_.isEditable());
  if (const auto& model = document_.results().model()) calibration_->setModel(*model);
  showRecipe();
}

void Sidebar::showRecipe() {
  const Recipe& recipe = document_.recipe();
  scheme_->setTarget(document_.target());
  scheme_->setChoice(recipe.defaultScheme);
  all_->setChecked(recipe.all);
  target_->setTarget(document_.target());
  showCalibrationsEffect();
}

void Sidebar::showCalibrationsEffect() {
  const ResultStore& store = document_.results();
  if (!store.model()) return;
  calibration_->setRecipe(*store.model(), document_.recipe(), store.refinedCount() > 0);
}

void Sidebar::showRules() {
  const auto rules = std::ssize(rules_.recipe().rules);
  const auto unmatched = std::ranges::count(rules_.uses(), 0U, &RuleUse::matched);
  ruleCount_->setVisible(rules > 0);
  ruleCount_->setText(unmatched > 0 ? countText(rules, "rule") + ", " + countText(unmatched) +
                                          " without a match"
                                    : "Overridden by " + countText(rules, "rule"));
  target_->setPreset(rules_.preset());
}

}  // namespace quantscope
