#include "app/window/plan_contest.h"

#include <QGridLayout>
#include <utility>

#include "engine/planner/wording.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

PlanContest::PlanContest(Document& document, QualityMeter& meter)
    : meter_(meter),
      table_(new QWidget),
      names_(plainLabel()),
      sizes_(plainLabel()),
      figureTitle_(plainLabel({}, "muted")),
      figures_(plainLabel()),
      verdict_(wrappingLabel()),
      progress_(new ProgressStrip),
      running_(document.scheduler()) {
  setObjectName("planContest");
  names_->setObjectName("contestants");
  figures_->setObjectName("contestFigures");
  verdict_->setObjectName("contestVerdict");
  auto* grid = new QGridLayout(table_);
  grid->setContentsMargins(0, 0, 0, 0);
  grid->setVerticalSpacing(3);
  int column = 0;
  for (const auto& [caption, lines] : {std::pair{plainLabel("Measured", "heading"), names_},
                                       {plainLabel("Size", "muted"), sizes_},
                                       {figureTitle_, figures_}}) {
    const Qt::Alignment side = column == 0 ? Qt::AlignLeft : Qt::AlignRight;
    lines->setAlignment(side | Qt::AlignTop);
    grid->addWidget(caption, 0, column, side);
    grid->addWidget(lines, 1, column++);
  }
  setLayout(inColumn({table_, verdict_, progress_}, 4));
  clear();

  connect(&meter, &QualityMeter::changed, this, &PlanContest::followMeter);
  connect(&meter.host(), &RunnerHost::released, &running_, &RequestTracker::stop);
  connect(progress_, &ProgressStrip::stopRequested, &running_, &RequestTracker::stop);
  connect(progress_, &ProgressStrip::resumeRequested, this, &PlanContest::begin);
  connect(&running_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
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
  request_ = MeasuredPlanRequest{.planner = std::move(planner), .budget = budget};
  predictedDamage_ = damageWarning(cost);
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
  QStringList names;
  QStringList sizes;
  QStringList figures;
  for (const Contestant* one : {&measured.winner(), measured.rival(Baseline::Kind::Preset),
                                measured.rival(Baseline::Kind::Uniform)}) {
    const bool isWinner = names.isEmpty();
    if (!one || (one == &measured.winner() && !isWinner)) continue;
    names << (isWinner ? "This plan, " : "") + toQString(one->name);
    sizes << bytesText(one->plan.cost.bytes);
    figures << toQString(formatQuality(one->evaluation.quality));
  }
  const Quality& quality = measured.winner().evaluation.quality;
  names_->setText(names.join('\n'));
  sizes_->setText(sizes.join('\n'));
  figures_->setText(figures.join('\n'));
  const bool isRefined = request_->planner->expectsFeedback();
  figureTitle_->setText(isRefined ? "Once refined" : toQString(titleOf(quality.figure)));
  table_->show();

  const bool misses = request_->budget.divergence && !measured.checked.plan.fits;
  const std::string warning =
      misses ? explainExcess(request_->budget, quality) : damageWarning(quality);
  showVerdict(warning.empty() ? compareWithRivals(measured) : warning, !warning.empty());
}

void PlanContest::showVerdict(const std::string& text, bool warning) {
  verdict_->setText(text.empty() ? QString() : capitalized(toQString(text)) + '.');
  setLook(verdict_, warning ? "warning" : "muted");
}

}  // namespace quantscope
