#include "app/window/refine_actions.h"

#include <QAction>
#include <QMessageBox>
#include <QPushButton>
#include <cmath>
#include <utility>

#include "app/window/calibration_actions.h"
#include "engine/session/refine_request.h"
#include "widgets/common/wording.h"
#include "widgets/quality/wording.h"

namespace quantscope {
namespace {

QString gainOf(const RefineResult& result) {
  if (result.tensors == 0 || !result.refined || !result.rounded) return {};
  const Quality& quality = result.refined->quality;
  return toQString(titleOf(quality.figure)) + ' ' + quality_wording::meanText(quality) +
         ", plain rounding " + quality_wording::meanText(result.rounded->quality);
}

/// They are not capitalized, as most begin with a tensor's name.
QStringList notesOf(const RefineResult& result) {
  QStringList notes;
  const auto add = [&](const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) notes << "Note: " + toQString(notice) + '.';
  };
  add(result.notices);
  if (result.refined) add(result.refined->notices);
  return notes;
}

}  // namespace

RefineActions::RefineActions(Document& document, QualityMeter& meter,
                             CalibrationActions& calibration, QWidget* window)
    : QObject(window),
      document_(document),
      meter_(meter),
      calibration_(calibration),
      window_(window),
      refine_(new QAction("&Refine", this)),
      plain_(new QAction("Round &plainly", this)),
      effort_(new QAction("Refine with high &effort", this)) {
  refine_->setObjectName("refine");
  refine_->setShortcut(QKeySequence("F6"));
  refine_->setToolTip("Choose the codes by error feedback, for a better model of the same size");
  plain_->setObjectName("roundPlainly");
  plain_->setToolTip("Round every weight to its nearest level again. Refine brings the codes back");
  effort_->setObjectName("highEffort");
  effort_->setCheckable(true);
  effort_->setToolTip("Take several times as long, for a somewhat better model");
  connect(effort_, &QAction::triggered, this, &RefineActions::chooseEffort);
  connect(&forecast_, &GainForecast::changed, this, &RefineActions::changed);
  connect(refine_, &QAction::triggered, this, &RefineActions::begin);
  connect(plain_, &QAction::triggered, this, &RefineActions::roundPlainly);

  connect(&refining_, &RequestTracker::progressed, this, &RefineActions::progressed);
  connect(&refining_, &RequestTracker::failed, this, &RefineActions::failed);
  connect(&refining_, &RequestTracker::busyChanged, this, &RefineActions::busyChanged);
  connect(&refining_, &RequestTracker::busyChanged, this, &RefineActions::refresh);
  connect(&refining_, &RequestTracker::stopped, this, [this] {
    interruption_ = "Refining stopped after " + countText(finishedTensors_, "tensor");
    emit busyChanged();
  });
  meter.giveWayTo(refining_, QualityMeter::Work::Refinement);

  const auto giveUp = [this] { awaitsCalibration_ = false; };
  connect(&calibration, &CalibrationActions::failed, this, giveUp);
  connect(&calibration, &CalibrationActions::stopped, this, giveUp);
  connect(&document, &Document::failed, this, giveUp);
  connect(&document, &Document::opened, this, giveUp);
  connect(&calibration, &CalibrationActions::busyChanged, this, [this] {
    if (calibration_.isBusy()) stop();  // Its calibration is about to be replaced.
  });
  connect(
      &document, &Document::preparationChanged, this,
      [this] {
        if (document_.preparation().calibration.empty()) return;
        if (std::exchange(awaitsCalibration_, false)) refine();
      },
      Qt::QueuedConnection);
  connect(&document.results(), &ResultStore::modelChanged, this, &RefineActions::followModel);
  connect(&meter, &QualityMeter::changed, this, &RefineActions::refresh);
  refresh();
}

/// What a dropped request has finished is on disk.
void RefineActions::followModel() {
  refining_.drop();
  record_.reset();
  interruption_.clear();
  declined_ = false;
  emit busyChanged();
}

void RefineActions::refresh() {
  using enum Document::Activity;
  const Document::Activity now = document_.activity();
  const bool isFree = document_.isEditable() && now != Preparing && now != Opening && !isBusy();
  refine_->setEnabled(isFree && !calibration_.isBusy() &&
                      meter_.state() != QualityMeter::State::NotRunnable);
  plain_->setEnabled(isFree && (document_.results().refinedCount() > 0 || document_.isRecalling()));
  effort_->setEnabled(!isBusy());
  effort_->setChecked(document_.effort() == Effort::High);
  emit changed();
}

const RefineActions::Record* RefineActions::currentRecord() const {
  const bool holds =
      record_ && record_->recipe == document_.recipe() && record_->refined == document_.refined();
  return holds ? &*record_ : nullptr;
}

QString RefineActions::summary() const {
  if (document_.isRecalling()) return "Reading the refined codes…";
  const ResultStore& store = document_.results();
  const std::int64_t refined = store.refinedCount();
  if (refined == 0 || !store.totals()) return {};
  const auto quantized = static_cast<std::int64_t>(store.totals()->quantizedTensors);
  const QString count = countText(refined) + " of " + countText(quantized, "tensor") + " refined" +
                        (document_.effort() == Effort::High ? " with high effort" : "");
  const Record* record = currentRecord();
  return record && !record->gain.isEmpty() ? count + " · " + record->gain : count;
}

QString RefineActions::expectation() const {
  constexpr long kStep = 5;  // Percent. The estimate is no finer.
  const std::optional<double> gain = forecast_.gain();
  if (!gain || isBusy() || document_.isRecalling()) return {};
  if (currentRecord()) return {};  // A measurement outranks it.
  const long percent = std::min(kStep * std::lround(100 * *gain / kStep), 100 - kStep);
  if (percent == 0) return "Refine should gain little here";
  return QString("Refine should lower the divergence by about %1%").arg(percent);
}

bool RefineActions::isExpected() const {
  return !declined_ && !document_.preparation().calibration.empty() &&
         meter_.host().isInstalled() && meter_.state() != QualityMeter::State::NotRunnable;
}

QStringList RefineActions::notices() const {
  return currentRecord() ? currentRecord()->notices : QStringList();
}

bool RefineActions::covers(const ModelPointer& model, const Recipe& recipe) const {
  return currentRecord() && model == document_.results().model() && recipe == document_.recipe() &&
         document_.results().refinedCount() > 0;
}

RefineRequest RefineActions::requestFor(const ModelPointer& model, const Recipe& recipe) const {
  return {.runner = meter_.host().runner(),
          .model = model,
          .recipe = recipe,
          .effort = document_.effort(),
          .input = {.mayOverlap = true},
          .prefers = false};
}

void RefineActions::begin() {
  if (!calibration_.isRunnerReady()) return;
  if (document_.preparation().calibration.empty()) return offerCalibration();
  refine();
}

void RefineActions::offerCalibration() {
  auto* question = new QMessageBox(QMessageBox::NoIcon, "Calibrate first?",
                                   "Refining needs a calibration, which tells what each layer "
                                   "reads. That takes seconds on a GPU, and minutes on a CPU.",
                                   QMessageBox::Cancel, window_);
  question->setAttribute(Qt::WA_DeleteOnClose);
  QPushButton* agree = question->addButton("Calibrate and refine", QMessageBox::AcceptRole);
  agree->setObjectName("calibrateAndRefine");
  question->setDefaultButton(agree);
  const auto calibrate = [this] {
    awaitsCalibration_ = true;
    calibration_.actions().front()->trigger();
  };
  connect(agree, &QPushButton::clicked, this, calibrate, Qt::QueuedConnection);
  question->open();
}

void RefineActions::refine() {
  RefineRequest request = requestFor(document_.results().model(), document_.recipe());
  request.input = meter_.input();
  finishedTensors_ = 0;
  interruption_.clear();
  refining_.startWithPartials<std::int64_t>(
      Queue::Network,
      [request](Quantizer& quantizer, Task& task, const auto& send) {
        return request(quantizer, task,
                       [&](std::span<const ResultPointer> some) { send(std::ssize(some)); });
      },
      [this](const RefineResult& result) { adopt(result); },
      [this](std::int64_t tensors) { finishedTensors_ += tensors; });
}

void RefineActions::adopt(const RefineResult& result) {
  const AnalysisResult& analysis = result.analysis;
  if (analysis.model != document_.results().model()) return;
  auto refined = std::make_shared<RefinedResults>(*document_.refined());
  refined->prefer(*analysis.model, analysis.results);
  record_ = Record{analysis.recipe, refined, gainOf(result), notesOf(result)};
  interruption_.clear();
  declined_ = false;
  emit busyChanged();
  document_.setRefined(std::move(refined));

  QStringList lines = record_->notices;
  if (result.tensors > 0) {
    const QString gain = record_->gain.isEmpty() ? "" : ": " + record_->gain;
    lines.prepend("Refined " + countText(result.tensors, "tensor") + gain + '.');
  } else if (lines.isEmpty()) {
    lines << "No tensor can be refined: that needs a scheme with scales, and a calibrated layer.";
  }
  emit document_.noticed(lines.join('\n'));
}

void RefineActions::roundPlainly() {
  declined_ = true;
  document_.roundPlainly();
  emit changed();
}

void RefineActions::chooseEffort(bool high) {
  interruption_.clear();
  emit busyChanged();
  document_.setEffort(high ? Effort::High : Effort::Normal);
}

}  // namespace quantscope
