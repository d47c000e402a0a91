#include "widgets/inspector/figure_row.h"

#include <QBoxLayout>
#include <QPushButton>

#include "widgets/common/figure.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

FigureRow::FigureRow(const ResultStore& store)
    : store_(store),
      sqnr_(new Figure("sqnr", "SQNR", explain::kSqnr)),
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
  for (Figure* figure : {sqnr_, mse_, cosine_}) row->addWidget(figure, 1);
  for (const Percentile& percentile : kPercentiles) {
    percentiles_.push_back(
        new Figure(percentile.label, QString("Error ") + percentile.label, explain::kPercentile));
    row->addWidget(percentiles_.back(), 1);
  }
  auto* largest = new QHBoxLayout;
  largest->setSpacing(0);
  largest->addWidget(maxError_);
  largest->addWidget(position_, 0, Qt::AlignBottom);
  largest->addStretch();
  row->addLayout(largest, 2);
}

void FigureRow::setSubject(const Subject& subject) {
  const Statistics* statistics = subject.statistics;
  position_->setVisible(statistics && statistics->maxError > 0);
  if (!statistics) {
    for (Figure* figure : findChildren<Figure*>()) figure->setValue("–", true);
    return;
  }

  sqnr_->setValue(sqnrText(*statistics), subject.stale);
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
