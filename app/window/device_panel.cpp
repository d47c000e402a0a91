#include "app/window/device_panel.h"

#include <QLineEdit>
#include <QPushButton>
#include <utility>

#include "app/window/kept_figures.h"
#include "engine/planner/wording.h"
#include "widgets/budget/text_columns.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/kv_type_box.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr auto kDeviceState = "device";
constexpr auto kDeviceHint =
    "Give the memory that the model may take, and the tokens that it must hold. Fit measures what "
    "each type of KV cache does to the model, and plans the weights for the rest.";

QStringList rowOf(const Split& split) {
  const CacheOption& cache = split.cache;
  const auto figure = [](double value) { return QString::number(value, 'f', 4); };
  return {toQString(cache.type->name), bytesText(cache.bytes),
          cache.damage ? figure(*cache.damage) : "–",
          split.fits ? bytesText(split.weights.bytes) : "no room",
          split.fits ? figure(split.expected) : "–"};
}

}  // namespace

DevicePanel::DevicePanel(Document& document, QualityMeter& meter)
    : document_(document),
      meter_(meter),
      memory_(new QLineEdit),
      contextField_(new QLineEdit),
      kvType_(new KvTypeBox("budgetKvType")),
      fit_(makeButton("fitDevice", "Fit", "Find the best split between weights and cache")),
      enlarge_(makeButton("fitLeastSound", {}, {}, "link")),
      splits_(new TextColumns({{"splitTypes", "Cache"},
                               {"splitCaches", "Size"},
                               {"splitDamages", "Its KL"},
                               {"splitWeights", "Weights"},
                               {"splitSums", "Expect"}})),
      verdict_(wrappingLabel("muted")),
      progress_(new ProgressStrip) {
  setObjectName("devicePanel");
  layOut();
  connect(contextField_, &QLineEdit::returnPressed, this, [this] {
    followContext();
    if (!memory_->text().isEmpty()) ask();
  });
  connect(contextField_, &QLineEdit::editingFinished, this, &DevicePanel::followContext);
  connect(kvType_, &QComboBox::activated, this, [this] {
    save();
    emit cacheChanged(true);
  });
  connect(memory_, &QLineEdit::editingFinished, this, &DevicePanel::save);
  connect(memory_, &QLineEdit::returnPressed, this, &DevicePanel::ask);
  connect(fit_, &QPushButton::clicked, this, &DevicePanel::ask);
  connect(enlarge_, &QPushButton::clicked, this, [this] {
    memory_->setText(enlarge_->property("memory").toString());
    ask();
  });

  connect(&fitting_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(progress_, &ProgressStrip::stopRequested, this, &DevicePanel::clearSplit);
  connect(&meter.host(), &RunnerHost::released, this, [this] {
    if (fitting_.isBusy()) clearSplit();
  });
  connect(&fitting_, &RequestTracker::failed, this, [this](const QString& message) {
    clearSplit();
    say(message, true);
  });
  const auto followSetting = [this] {
    if (!splitsSetting_.isEmpty() && splitsSetting_ != signatureOfSetting()) clearSplit();
  };
  connect(&meter, &QualityMeter::changed, this, followSetting);
  connect(&document, &Document::preparationChanged, this,
          [this] { kvType_->offerTypesOf(document_.target()); });
  connect(&document, &Document::opened, this, &DevicePanel::restore);
  connect(&document.pageStates(), &PageStates::replaced, this, &DevicePanel::restore);
  offerCache({}, {});
  restore();
}

void DevicePanel::layOut() {
  const auto captioned = [](const QString& caption, QWidget* control) {
    control->setAccessibleName(caption);
    return inColumn({plainLabel(caption, "muted"), control}, 2);
  };
  memory_->setObjectName("deviceMemory");
  memory_->setPlaceholderText("8 GiB");
  memory_->setToolTip(plainToolTip(
      {"For the weights and the KV cache. Leave out what the runtime needs to compute in."}));
  contextField_->setObjectName("budgetContext");
  contextField_->setPlaceholderText("none");
  verdict_->setObjectName("deviceVerdict");
  splits_->setToolTip(plainToolTip(
      {"Its KL is measured: the original model with that cache. Expect adds the predicted "
       "divergence of the best weights that fit beside it."}));
  QBoxLayout* form = inRow({{captioned("Memory", memory_), 1},
                            {captioned("Context", contextField_), 1},
                            captioned("Cache", kvType_)},
                           8);
  form->addWidget(fit_, 0, Qt::AlignBottom);
  QBoxLayout* column = inColumn({form, splits_, verdict_, progress_}, 8);
  column->addWidget(enlarge_, 0, Qt::AlignLeft);
  column->addStretch(1);
  setLayout(column);
}

void DevicePanel::restore() {
  const QJsonObject choices = document_.pageStates().choicesOf(kDeviceState);
  const QJsonObject results = document_.pageStates().resultsOf(kDeviceState);
  clearSplit();
  memory_->setText(choices["memory"].toString());
  contextField_->setText(choices["context"].toString());
  context_ = 0;
  readContext();
  kvType_->offerTypesOf(document_.target());
  kvType_->setType(choices["kv_type"].toString("f16").toStdString());

  damages_.clear();
  damagesInput_ = results["input"].toString();
  const QJsonObject damages = results["damages"].toObject();
  for (const KvType& type : kvTypes()) {
    const double damage = damages[toQString(type.name)].toDouble(-1);
    if (damage >= 0) damages_.emplace(type.name, damage);
  }
  if (results["setting"] != signatureOfSetting()) return;
  splitsSetting_ = signatureOfSetting();
  splits_->setRows(rowsOfJson(results["splits"]));
  say(results["verdict"].toString(), results["warns"].toBool());
}

void DevicePanel::save() {
  document_.pageStates().setChoicesOf(kDeviceState, {{"memory", memory_->text()},
                                                     {"context", contextField_->text()},
                                                     {"kv_type", kvType_->currentText()}});
  QJsonObject damages;
  for (const auto& [type, damage] : damages_) damages[toQString(type)] = damage;
  document_.pageStates().setResultsOf(kDeviceState,
                                      {{"input", damagesInput_},
                                       {"damages", damages},
                                       {"setting", splitsSetting_},
                                       {"splits", toJson(splits_->rows())},
                                       {"verdict", verdict_->text()},
                                       {"warns", verdict_->property("look") == "warning"}});
}

QString DevicePanel::signatureOfSetting() const {
  const Preparation& preparation = document_.preparation();
  return QStringList{toQString(preparation.target), fromPath(preparation.calibration),
                     signatureOf(meter_.input())}
      .join('\n');
}

void DevicePanel::offerCache(std::optional<KvShape> shape, const QString& explanation) {
  shape_ = std::move(shape);
  context_ = 0;  // Until it is read for this shape.
  for (QWidget* control : std::initializer_list<QWidget*>{memory_, contextField_, kvType_, fit_}) {
    control->setEnabled(shape_.has_value());
  }
  contextField_->setToolTip(plainToolTip({explanation}));
  if (!shape_) {
    say(explanation, false);
  } else if (readContext() && !wanted_ && splits_->rows().isEmpty()) {
    say(kDeviceHint, false);
  }
}

void DevicePanel::setPlanner(std::shared_ptr<const Planner> planner) {
  planner_ = std::move(planner);
  fitting_.drop();
  search();
}

std::int64_t DevicePanel::cacheBytes() const {
  return shape_ && context_ > 0 ? kvCacheBytes(*shape_, context_, kvType_->type()) : 0;
}

/// Says what is wrong with it, if anything is.
bool DevicePanel::readContext() try {
  const QString text = contextField_->text().trimmed();
  const std::int64_t tokens = text.isEmpty() || text == "0" ? 0 : parseContext(text.toStdString());
  if (shape_) kvCacheBytes(*shape_, tokens, kvTypeNamed("f32"));  // No type overflows then.
  context_ = tokens;
  setLook(contextField_, "");
  return true;
} catch (const std::invalid_argument& error) {
  setLook(contextField_, "invalid");
  say(toQString(error.what()), true);
  return false;
}

void DevicePanel::followContext() {
  const std::int64_t before = context_;
  if (!readContext() || context_ == before) return;
  clearSplit();
  save();
  emit cacheChanged(memory_->text().isEmpty());
}

void DevicePanel::ask() {
  if (!shape_) return;
  clearSplit();
  if (memory_->text().trimmed().isEmpty()) return memory_->setFocus();
  if (!readContext()) return;
  try {
    wanted_ = parseSize(memory_->text().toStdString());
  } catch (const BudgetError& error) {
    setLook(memory_, "invalid");
    return say(toQString(error.what()), true);
  }
  setLook(memory_, "");
  if (context_ == 0) {
    context_ = shape_->usualContext();
    contextField_->setText(toQString(formatContext(context_)));
    emit cacheChanged(false);
  }
  save();
  search();
}

void DevicePanel::search() {
  if (!wanted_) return;
  say({}, false);
  progress_->start(planner_ ? "Trying caches" : "Waiting for the curve");
  if (!planner_) return;
  const QString input = signatureOf(meter_.input());
  if (std::exchange(damagesInput_, input) != input) damages_.clear();
  splitsSetting_ = signatureOfSetting();
  fitting_.start(meter_.mayMeasure() ? Queue::Network : Queue::Views,
                 FitDeviceRequest{meter_.mayMeasure() ? meter_.host().runner() : nullptr, planner_,
                                  *wanted_, context_, meter_.input(), damages_},
                 [this](const MemorySplit& split) { showSplit(split); });
}

void DevicePanel::showSplit(const MemorySplit& split) {
  wanted_.reset();
  progress_->finish();
  QList<QStringList> rows;
  for (const Split& one : split.splits) {
    rows << rowOf(one);
    if (one.cache.damage) damages_[std::string(one.cache.type->name)] = *one.cache.damage;
  }
  splits_->setRows(rows);
  const CacheOption& cache = split.best().cache;
  if (split.isSound()) kvType_->setType(cache.type->name);

  if (!split.isSound()) {
    say(capitalized(toQString(damageWarning(split))) + '.', true);
    if (split.leastSound) {
      const QString memory = toQString(formatAtLeast(split.leastSound->memory));
      enlarge_->setText("Fit into " + memory);
      enlarge_->setProperty("memory", memory);
      enlarge_->show();
    }
  } else if (!cache.damage) {
    say("The cache stays f16, since other types are tried only on a model that runs.", false);
  } else if (document_.preparation().target.empty()) {
    say("The cache stays f16 until you choose a runtime, which tells what types there are.", false);
  } else {
    say(QString("A cache of %1 leaves the best model. Tell your runtime to use that type.")
            .arg(kvType_->currentText()),
        false);
  }
  if (shape_ && split.isSound()) {
    say((verdict_->text() + ' ' + toQString(shape_->contextWarning(context_))).trimmed(), false);
  }
  save();
  if (split.isSound()) emit fitted(split.memory);
}

void DevicePanel::clearSplit() {
  fitting_.drop();
  wanted_.reset();
  splitsSetting_.clear();
  progress_->finish();
  splits_->setRows({});
  enlarge_->hide();
  say(shape_ ? kDeviceHint : "", false);
}

void DevicePanel::say(const QString& text, bool warning) {
  verdict_->setText(text);
  verdict_->setVisible(!text.isEmpty());
  setLook(verdict_, warning ? "warning" : "muted");
}

}  // namespace quantscope
