#pragma once

#include <QWidget>

#include "app/window/quality_meter.h"

class QCheckBox;
class QLabel;
class QPushButton;

namespace quantscope {

/// Beside the tabs: the figures that go with the header's divergence, or why there is none and
/// what to do about that, and the switch for live measuring.
class QualityLine : public QWidget {
 public:
  QualityLine(Document& document, QualityMeter& meter);

 private:
  void refresh();
  void followLink();

  Document& document_;
  QualityMeter& meter_;
  QLabel* text_;
  QPushButton* link_;
  QCheckBox* live_;
};

}  // namespace quantscope
