#include "widgets/inspector/figure_row.h"

#include <QBoxLayout>
#include <QPushButton>

#include "engine/analysis/meters/measure.h"
#include "widgets/common/figure.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

namespace {

QString percentText(const ErrorSums& sums) {
  const auto relative = sums.relative();
  return relative ? numberText(100 * *relative) + '%' : "–";
}

void showError(Figure& figure, const std::optional<ErrorSums>& sums,
               const std::optional<ErrorSums>& pinned, bool stale) {
  figure.setVisible(sums.has_value());
  if (sums) figure.setValue(percentText(*sums), stale, pinned ? "A " + percentText(*pinned) : "");
}

}  // namespace

FigureRow::FigureRow(const ResultStore& store)
    : store_(store),
      sqnr_(new Figure("sqnr", "SQNR", explain::kSqnr)),
      weighted_(new Figure("weightedError", "Weighted error",
                           "The size of the error against that of the weights; lower is better. " +
                               toQString(describe(Measure::Weighted)))),
      output_(new Figure(
          "outputError", "Output error",
          "‖X(W − Ŵ)ᵀ‖ / ‖XWᵀ‖; lower is better. " + toQString(describe(Measure::Output)))),
      mse_(new Figure("mse", "MSE", explain::kMse)),
      cosine_(new Figure("cosine", "Cosine similarity", explain::kCosine)),
      maxError_(new Figure("maxError", "Largest error", explain::kMaxError)),
      position_(new QPushButton) {
  position_->setObjectName("maxErrorAt");
  position_->setCursor(Qt::PointingHandCursor);
  setLook(position_, "link");
  connect(position_, &QPushButton::clicked, this,
          [this] { emit weightRequested(maxErrorTensor_, maxErrorAt_); });

  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 0, 0);
  for (Figure* figure : {sqnr_, weighted_, output_, mse_, cosine_}) row->addWidget(figure);
  for (const Percentile& percentile : kPercentiles) {
    percentiles_.push_back(
        new Figure(percentile.label, QString("Error ") + percentile.label, explain::kPercentile));
    row->addWidget(percentiles_.back());
  }
  auto* largest = new QHBoxLayout;
  largest->setSpacing(0);
  largest->addWidget(maxError_);
  largest->addWidget(position_, 0, Qt::AlignBottom);
  largest->setAlignment(Qt::AlignLeft);
  row->addLayout(largest);
}

void FigureRow::setSubject(const Subject& subject, const Subject& pinned) {
  showError(*weighted_, subject.weighted, pinned.weighted, subject.stale);
  showError(*output_, subject.output, pinned.output, subject.stale);
  const Statistics* statistics = subject.statistics;
  position_->setVisible(statistics && statistics->maxError > 0);
  if (!statistics) {
    for (Figure* figure : findChildren<Figure*>()) figure->setValue("–", true);
    return;
  }

  sqnr_->setValue(sqnrText(*statistics), subject.stale,
                  pinned.statistics ? "A " + sqnrText(*pinned.statistics).remove(" dB") : "");
  mse_->setValue(numberText(statistics->mse()), subject.stale);
  cosine_->setValue(QString::number(statistics->cosineSimilarity(), 'f', 6), subject.stale);
  for (std::size_t at = 0; at < kPercentiles.size(); ++at) {
    percentiles_[at]->setValue(numberText(statistics->errorPercentile(kPercentiles[at].fraction)),
                               subject.stale);
  }
  maxError_->setValue(numberText(statistics->maxError), subject.stale);

  maxErrorTensor_ = subject.maxErrorTensor;
  maxErrorAt_ = statistics->maxErrorAt;
  const TensorInfo& info = store_.info(maxErrorTensor_);
  position_->setText("at " + positionText(info.shape, maxErrorAt_));
  position_->setToolTip(plainToolTip({"Show the bits of this weight of", toQString(info.name)}));
}

}  // namespace quantscope
