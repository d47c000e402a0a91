#pragma once

#include <optional>

#include "widgets/common/readout.h"
#include "widgets/quality/readings.h"

namespace quantscope {

/// The header's main figure: the measured divergence, its verdict, and how much of it has run.
class QualityReadout : public FigureReadout {
  Q_OBJECT

 public:
  QualityReadout();

  void setReadings(const QualityReadings& readings);
  QString verdict() const;

  QSize sizeHint() const override;
  QSize minimumSizeHint() const override;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  std::optional<Verdict> verdict_;
  double done_ = 1;  ///< The share of the input that has run.
};

}  // namespace quantscope
