#include "widgets/inspector/figure_row.h"

#include <QBoxLayout>
#include <QPushButton>
#include <algorithm>

#include "engine/analysis/metrics.h"
#include "widgets/common/estimates.h"
#include "widgets/common/readout.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

bool isHeadline(const Metric* metric) { return (metric->views & Metric::kHeadline) != 0; }

}  // namespace

FigureRow::FigureRow(const ResultStore& store) : store_(store), position_(new QPushButton) {
  position_->setObjectName("maxErrorAt");
  position_->setCursor(Qt::PointingHandCursor);
  setLook(position_, "link");
  connect(position_, &QPushButton::clicked, this,
          [this] { emit weightRequested(maxErrorTensor_, maxErrorAt_); });

  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 0, 0);
  auto* located = new QHBoxLayout;
  located->setSpacing(0);
  located->setAlignment(Qt::AlignLeft);
  std::vector<const Metric*> metrics = metricsIn(Metric::kInspector);
  std::ranges::stable_partition(metrics, isHeadline);
  for (const Metric* metric : metrics) {
    auto* figure = new FigureReadout(toQString(metric->key), toQString(metric->title),
                                     toQString(metric->help));
    figures_.emplace_back(metric, figure);
    (metric->ofOneWeight ? located : row)->addWidget(figure);
  }
  located->addWidget(position_, 0, Qt::AlignBottom);
  row->addLayout(located);
}

void FigureRow::setSubject(const Subject& subject, const Subject& pinned) {
  for (const auto& [metric, figure] : figures_) {
    const auto now =
        subject.measured ? figureOf(*metric, *subject.measured, subject.sampled) : std::nullopt;
    const auto before =
        now && pinned.measured && isHeadline(metric) ? metric->of(*pinned.measured) : std::nullopt;
    figure->setVisible(now || !metric->needs);
    figure->setValue(now ? figureText(*metric, now, subject.sampled) : "–", subject.stale || !now,
                     before ? "A " + withoutUnit(toQString(metric->format(before))) : "");
  }
  // An estimate tells how large the errors are, but not where.
  position_->setVisible(subject.measured && !subject.sampled &&
                        subject.measured->statistics.maxError > 0);
  if (!subject.measured) return;
  maxErrorTensor_ = subject.maxErrorTensor;
  maxErrorAt_ = subject.measured->statistics.maxErrorAt;
  const TensorInfo& info = store_.info(maxErrorTensor_);
  position_->setText("at " + positionText(info.shape, maxErrorAt_));
  position_->setToolTip(plainToolTip({"Show the bits of this weight of", toQString(info.name)}));
}

}  // namespace quantscope
