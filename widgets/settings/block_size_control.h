#pragma once

#include <QWidget>
#include <vector>

#include "kernels/schemes/scheme.h"

class QSlider;

namespace quantscope {

/// A slider over the powers of two that a BlockRule accepts, and a box for any size at all.
class BlockSizeControl : public QWidget {
  Q_OBJECT

 public:
  BlockSizeControl();

  void setSize(const BlockRule& rule, int size);

 signals:
  /// A typed size may be one that the rule refuses.
  void sizeChosen(int size);

 private:
  class Box;

  QSlider* slider_;
  Box* box_;
  std::vector<int> stops_;
};

}  // namespace quantscope
