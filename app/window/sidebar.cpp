#include "app/window/sidebar.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QEvent>
#include <QLabel>
#include <QPushButton>
#include <QScrollArea>
#include <algorithm>

#include "app/window/preferences.h"
#include "app/window/runtime_line.h"
#include "app/window/size_step.h"
#include "app/window/target_step.h"
#include "engine/analysis/fixed_results.h"
#include "engine/publish/names.h"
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

enum SidebarMode { kSimpleMode, kCustomMode };

/// Asks for the height of its content, and scrolls if it gets less.
class SnugScrollArea : public QScrollArea {
 public:
  QSize sizeHint() const override {
    return {width(), widget()->hasHeightForWidth() ? widget()->heightForWidth(width())
                                                   : widget()->sizeHint().height()};
  }

 protected:
  bool event(QEvent* event) override {
    if (event->type() == QEvent::LayoutRequest) updateGeometry();
    return QScrollArea::event(event);
  }
};

QWidget* headingOfStep(int number, const QString& title) {
  constexpr int kDiameter = 18;  // Twice the radius in style.qss.
  QLabel* disc = plainLabel(QString::number(number), "step");
  disc->setFixedSize(kDiameter, kDiameter);
  disc->setAlignment(Qt::AlignCenter);
  disc->setFont(smallFont());
  auto* heading = new QWidget;
  heading->setLayout(inRow({disc, {plainLabel(title, "heading"), 1}}, 7));
  heading->layout()->setContentsMargins(0, 8, 0, 0);
  return heading;
}

}  // namespace

Sidebar::Sidebar(Document& document, RuleEditor& rules, const QualityMeter& meter,
                 const Actions& actions)
    : document_(document),
      rules_(rules),
      title_(new ElidedLabel("", Qt::ElideMiddle)),
      facts_(new ElidedLabel("muted")),
      synthetic_(wrappingLabel("badge")),
      fixed_(wrappingLabel()),
      mode_(new SegmentedControl("mode", {"Simple", "Custom"})),
      steps_(new QWidget),
      controls_(new QWidget),
      lastStep_(headingOfStep(3, "Write it")),
      target_(new TargetControl),
      scheme_(new SchemeEditor),
      all_(new QCheckBox("Quantize all tensors")),
      ruleCount_(makeButton(
          "ruleCount", {},
          "The tensors that they match do not get the scheme above. Click to see them.", "link")),
      calibration_(new CalibrationControl(actions.calibrating, *actions.refine)),
      device_(new SegmentedControl("device", {"Auto", "GPU", "CPU"})),  // As DeviceChoice.
      deviceRow_(new QWidget) {
  title_->setObjectName("modelTitle");
  title_->setFont(scaledFont(1.15, true));
  synthetic_->setObjectName("synthetic");
  synthetic_->setText("Synthetic random weights");
  synthetic_->setToolTip(
      "The built-in sample is no trained model. Open a real one, or drop it here.");
  fixed_->setObjectName("fixedSetting");
  mode_->setAccessibleName("Settings");
  mode_->setToolTip("Simple has three steps. Custom has every option of the scheme.");
  mode_->setCurrent(preferences::isCustom() ? kCustomMode : kSimpleMode);
  all_->setObjectName("all");
  all_->setToolTip("Quantize biases, norms and small tensors too.");
  ruleCount_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  device_->setAccessibleName("Device");
  device_->setToolTip("Auto takes the GPU where there is one. All devices give the same bytes.");
  layOut(meter, actions);
  connectControls();

  connect(&document, &Document::opened, this, &Sidebar::showModel);
  connect(&document, &Document::preparationChanged, this, &Sidebar::showPreparation);
  connect(&document, &Document::recipeChanged, this, &Sidebar::showRecipe);
  connect(&document.results(), &ResultStore::completed, this, &Sidebar::showCalibrationsEffect);
  connect(&document.results(), &ResultStore::planned, this, &Sidebar::showStoredScale);
  connect(&document, &Document::deviceChanged, this,
          [this] { device_->setCurrent(static_cast<int>(document_.deviceChoice())); });
  connect(&rules, &RuleEditor::changed, this, &Sidebar::showRules);
  showMode();
  showPreparation();
  showRules();
}

void Sidebar::layOut(const QualityMeter& meter, const Actions& actions) {
  QPushButton* exportButton = buttonFor(*actions.exportModel);
  QPushButton* publishButton = buttonFor(*actions.publish);
  setLook(exportButton, "primary");
  setLook(publishButton, "large");
  QBoxLayout* head = inColumn({title_, facts_, synthetic_, mode_, fixed_}, 3);
  QBoxLayout* foot = inColumn(
      {lastStep_, new RuntimeLine(document_), inRow({{exportButton, 1}, {publishButton, 1}}, 6)},
      5);
  head->insertSpacing(head->indexOf(mode_), 2);
  head->setContentsMargins(14, 4, 12, 0);
  foot->setContentsMargins(14, 0, 12, 0);
  QBoxLayout* column = inColumn({head, makeSettings(meter), foot}, 6);
  column->addStretch();
  setLayout(column);
  synthetic_->hide();
  fixed_->hide();
  setFixedWidth(fontMetrics().horizontalAdvance('0') * 33);
}

/// They scroll where room is short, so that Export is always in sight.
QWidget* Sidebar::makeSettings(const QualityMeter& meter) {
  QBoxLayout* steps = inColumn({headingOfStep(1, "Where will it run?"), new TargetStep(document_),
                                headingOfStep(2, "How large?"), new SizeStep(document_, meter)},
                               5);
  steps_->setLayout(steps);
  controls_->setLayout(inColumn({target_, scheme_, all_, ruleCount_}, 5));
  deviceRow_->setLayout(inRow({plainLabel("Device", "muted"), {device_, 1}}, 8));

  QBoxLayout* column = inColumn({steps_, controls_, calibration_, deviceRow_}, 8);
  column->addStretch();
  column->setContentsMargins(14, 0, 12, 0);
  auto* content = new QWidget;
  content->setObjectName("settings");
  content->setLayout(column);

  auto* area = new SnugScrollArea;
  area->setObjectName("settingsArea");
  area->setWidget(content);
  area->setWidgetResizable(true);
  area->setFrameShape(QFrame::NoFrame);
  area->setFocusPolicy(Qt::NoFocus);
  area->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  return area;
}

void Sidebar::showMode() {
  const bool isFixed = document_.fixed() != nullptr;
  const bool isCustom = mode_->current() == kCustomMode;
  mode_->setVisible(!isFixed);
  fixed_->setVisible(isFixed);
  steps_->setVisible(!isFixed && !isCustom);
  lastStep_->setVisible(!isFixed && !isCustom);
  controls_->setVisible(!isFixed && isCustom);
  calibration_->setBrief(!isFixed && !isCustom);
  deviceRow_->setVisible(isFixed || isCustom);

  // The last step follows the others, but the controls change too often for Export to follow them.
  auto& column = static_cast<QBoxLayout&>(*layout());
  column.setStretch(1, isCustom ? 1 : 0);
  column.setStretch(column.count() - 1, isCustom ? 0 : 1);
}

void Sidebar::showStoredScale() {
  const ResultStore& results = document_.results();
  const Recipe& recipe = document_.recipe();
  if (!document_.target() || !recipe.defaultScheme || !results.isPlanned()) return;
  for (std::size_t tensor = 0; tensor < results.size(); ++tensor) {
    const OptionalScheme& given = results.assignment(tensor)->scheme;
    if (given && given->type == recipe.defaultScheme->type &&
        !recipe.ruleFor(results.info(tensor).name)) {
      return scheme_->setStoredScale(given->scale);
    }
  }
}

void Sidebar::connectControls() {
  connect(mode_, &SegmentedControl::chosen, this, [this](int mode) {
    preferences::setCustom(mode == kCustomMode);
    showMode();
  });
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
  showMode();
  if (!fixed) return target_->setModel(model);
  QString text = toQString(fixed->description);
  if (fixed->recipe) text += "\n\nScheme: " + toQString(labelOf(model, *fixed->recipe));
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
