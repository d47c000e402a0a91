#pragma once

#include <QWidget>

#include "widgets/quality/readings.h"

namespace quantscope {

class Readout;

/// The figures that go with the mean divergence, each beside A's.
class QualityFigures : public QWidget {
 public:
  QualityFigures();

  void setReadings(const QualityReadings& readings);

 private:
  Readout* agreement_;
  Readout* perplexity_;
  Readout* p99_;
  Readout* scored_;
};

}  // namespace quantscope
