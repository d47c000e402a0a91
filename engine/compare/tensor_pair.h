#pragma once

#include <memory>
#include <vector>

#include "engine/analysis/results.h"
#include "engine/calibration/calibration.h"
#include "engine/model/contents.h"
#include "engine/task.h"

namespace quantscope {

/// One tensor in two files, with its weights in the same order.
struct TensorPair {
  StoredTensor original;
  StoredTensor other;
  std::shared_ptr<const Calibration> calibration;  ///< Null if the original has none.
  bool isHead = false;                             ///< See givesLogits.
  bool isConstant = false;  ///< See isGraphConstant. One mask's value would outweigh all weights.

  /// How the other file stores it. `measure` keeps it instead if it is plain and has no error.
  Assignment assignment() const;

  /// The planes of that assignment's layout.
  std::vector<Extent> planes() const;

  /// All of a result but its `tensor`. Advances `task` by the original's readableBytes().
  TensorResult measure(Task& task) const;
};

}  // namespace quantscope
