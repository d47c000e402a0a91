#pragma once

#include <QWidget>

#include "widgets/quality/readings.h"

namespace quantscope {

class FigureReadout;

/// The figures that go with the mean divergence, each beside A's.
class QualityFigures : public QWidget {
 public:
  QualityFigures();

  void setReadings(const QualityReadings& readings);

 private:
  FigureReadout* agreement_;
  FigureReadout* perplexity_;
  FigureReadout* p99_;
  FigureReadout* scored_;
};

}  // namespace quantscope
