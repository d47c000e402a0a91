#include "app/window/plan_contest.h"

#include <utility>

#include "app/window/kept_figures.h"
#include "engine/planner/wording.h"
#include "widgets/budget/text_columns.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr auto kContestState = "contest";
constexpr int kFigureColumn = 2;

}  // namespace

PlanContest::PlanContest(Document& document, QualityMeter& meter)
    : document_(document),
      meter_(meter),
      table_(new TextColumns(
          {{"contestants", "Weights, as run"}, {"contestSizes", "Size"}, {"contestFigures", {}}})),
      verdict_(wrappingLabel()),
      progress_(new ProgressStrip),
      running_(document.scheduler()) {
  setObjectName("planContest");
  verdict_->setObjectName("contestVerdict");
  setLayout(inColumn({table_, verdict_, progress_}, 4));
  clear();

  connect(&meter, &QualityMeter::changed, this, &PlanContest::followMeter);
  connect(&meter.host(), &RunnerHost::released, &running_, &RequestTracker::stop);
  connect(progress_, &ProgressStrip::stopRequested, &running_, &RequestTracker::stop);
  connect(progress_, &ProgressStrip::resumeRequested, this, &PlanContest::begin);
  connect(&running_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(&running_, &RequestTracker::stopped, this, &PlanContest::interrupted);
  connect(&running_, &RequestTracker::failed, this, &PlanContest::interrupted);
  connect(&running_, &RequestTracker::stopped, this,
          [this] { progress_->offerResume("The rivals are not measured"); });
  connect(&running_, &RequestTracker::failed, this, [this](const QString& message) {
    progress_->offerResume("Measuring the rivals failed");
    showVerdict(predictedDamage_, true);
    verdict_->setText((message + '\n' + verdict_->text()).trimmed());
  });
}

void PlanContest::enter(std::shared_ptr<const Planner> planner, const Budget& budget,
                        const Cost& cost) {
  clear();
  predictedDamage_ = damageWarning(*planner, budget, cost, std::nullopt);
  request_ = MeasuredPlanRequest{.planner = std::move(planner), .budget = budget};
  showVerdict(predictedDamage_, true);
  if (!meter_.mayMeasure()) return;
  budget.divergence ? meter_.measure() : followMeter();
}

void PlanContest::clear() {
  running_.drop();
  request_.reset();
  progress_->finish();
  table_->hide();
  verdict_->clear();
}

void PlanContest::followMeter() {
  if (!request_) return;
  if (running_.isStarted() && request_->input != meter_.input()) {
    running_.drop();
    progress_->finish();
    table_->hide();
    showVerdict(predictedDamage_, true);
  }
  if (meter_.isAtRest() && !running_.isStarted()) begin();
}

void PlanContest::begin() {
  if (!request_) return;
  request_->input = meter_.input();
  MeasuredPlanRequest request = *request_;
  request.runner = meter_.host().runner();  // Not kept, so that the host can release it.
  showVerdict(predictedDamage_, true);
  progress_->start("Running rivals");
  running_.start(Queue::Network, std::move(request), [this](const MeasuredPlan& measured) {
    progress_->finish();
    showField(measured);
    emit won(measured.checked);
  });
}

void PlanContest::showField(const MeasuredPlan& measured) {
  QList<QStringList> rows;
  for (const Contestant* one : {&measured.winner(), measured.rival(Baseline::Kind::Preset),
                                measured.rival(Baseline::Kind::Uniform)}) {
    const bool isWinner = rows.isEmpty();
    if (!one || (one == &measured.winner() && !isWinner)) continue;
    rows << QStringList{(isWinner ? "This plan, " : "") + toQString(one->name),
                        bytesText(one->plan.cost.bytes),
                        toQString(formatQuality(one->evaluation.quality))};
  }
  const Quality& quality = measured.winner().evaluation.quality;
  const Planner& planner = *request_->planner;
  const QString title =
      planner.expectsFeedback() ? "Once refined" : toQString(titleOf(quality.figure));
  table_->setCaption(kFigureColumn, title);
  table_->setRows(rows);

  const Budget& budget = request_->budget;
  const Plan& plan = measured.checked.plan;
  const std::string warning = budget.divergence && !plan.fits
                                  ? explainExcess(budget, quality)
                                  : damageWarning(planner, budget, plan.cost, quality);
  const std::string verdict = warning.empty() ? compareWithRivals(measured) : warning;
  showVerdict(verdict, !warning.empty());
  document_.pageStates().setResultsOf(kContestState, {{"setting", signatureFor(plan.recipe)},
                                                      {"title", title},
                                                      {"rows", toJson(rows)},
                                                      {"verdict", toQString(verdict)},
                                                      {"warns", !warning.empty()}});
}

void PlanContest::restore() {
  const QJsonObject kept = document_.pageStates().resultsOf(kContestState);
  if (kept["setting"] != signatureFor(document_.recipe())) return;
  table_->setCaption(kFigureColumn, kept["title"].toString());
  table_->setRows(rowsOfJson(kept["rows"]));
  showVerdict(kept["verdict"].toString().toStdString(), kept["warns"].toBool());
}

QString PlanContest::signatureFor(const Recipe& winner) const {
  const Preparation& preparation = document_.preparation();
  return QStringList{signatureOf(winner), toQString(preparation.target),
                     fromPath(preparation.calibration), signatureOf(meter_.input())}
      .join('\n');
}

bool PlanContest::isDecided() const { return !table_->isHidden(); }

void PlanContest::showVerdict(const std::string& text, bool warning) {
  verdict_->setText(text.empty() ? QString() : capitalized(toQString(text)) + '.');
  setLook(verdict_, warning ? "warning" : "muted");
}

}  // namespace quantscope
