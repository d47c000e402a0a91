#include "widgets/settings/block_size_control.h"

#include <QSlider>
#include <QSpinBox>
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "widgets/common/cards.h"

namespace quantscope {

/// Steps by doubling where only powers of two will do.
class BlockSizeControl::Box : public QSpinBox {
 public:
  void stepBy(int steps) override {
    if (!doubles) return QSpinBox::stepBy(steps);
    setValue(static_cast<int>(std::min<double>(std::ldexp(value(), steps), maximum())));
  }

  bool doubles = false;
};

BlockSizeControl::BlockSizeControl() : slider_(new QSlider(Qt::Horizontal)), box_(new Box) {
  slider_->setObjectName("blockSlider");
  slider_->setAccessibleName("Block size, in powers of two");
  slider_->setPageStep(1);
  box_->setObjectName("blockSize");
  box_->setAccessibleName("Block size");
  box_->setKeyboardTracking(false);
  box_->setCorrectionMode(QAbstractSpinBox::CorrectToNearestValue);
  box_->setFixedWidth(fontMetrics().horizontalAdvance("00000") + 30);
  setFocusProxy(slider_);
  setLayout(inRow({{slider_, 1}, box_}));

  connect(box_, &QSpinBox::valueChanged, this, &BlockSizeControl::sizeChosen);
  connect(slider_, &QSlider::valueChanged, this,
          [this](int stop) { emit sizeChosen(stops_[static_cast<std::size_t>(stop)]); });
}

void BlockSizeControl::setSize(const BlockRule& rule, int size) {
  stops_.clear();
  for (std::int64_t power = 1; power <= rule.largest; power *= 2) {
    if (rule.accepts(static_cast<int>(power))) stops_.push_back(static_cast<int>(power));
  }
  if (stops_.empty()) stops_.push_back(size);

  const QSignalBlocker quietSlider(slider_);
  const QSignalBlocker quietBox(box_);
  const auto above = std::upper_bound(stops_.begin(), stops_.end(), size);
  slider_->setRange(0, static_cast<int>(stops_.size()) - 1);
  slider_->setValue(static_cast<int>(above - stops_.begin()) - 1);
  slider_->setEnabled(stops_.size() > 1);
  box_->setRange(rule.smallest, rule.largest);
  box_->setSingleStep(rule.step);
  box_->doubles = rule.powersOfTwo;
  box_->setValue(size);
  box_->setEnabled(rule.smallest < rule.largest);
  setToolTip(rule.smallest == rule.largest
                 ? QString("This scheme's blocks always hold %1 weights.").arg(size)
                 : QString("Weights that share a scale: any %1 from %2 to %3.")
                       .arg(rule.powersOfTwo ? QString("power of two")
                                             : QString("multiple of %1").arg(rule.step))
                       .arg(rule.smallest)
                       .arg(rule.largest));
}

}  // namespace quantscope
