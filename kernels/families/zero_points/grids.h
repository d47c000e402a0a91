#pragma once

#include <array>
#include <cstddef>

#include "kernels/codec/scale_rules.h"
#include "kernels/schemes/scheme.h"

/// How a block of uintN gets its levels. The scalar code and the vector code differ only in how
/// they go over the weights.
namespace quantscope {

/// The levels of one block.
struct ZeroPointGrid {
  StoredScale scale;
  float zero = 0;
  float top = 0;  ///< The highest code.

  float levelOfRatio(float ratio) const {
    return clampTo(ratio, -zero, top - zero) + kRounder - kRounder;
  }
  float levelOf(float weight) const {
    return scale.value == 0 ? 0 : levelOfRatio(weight / scale.value);
  }
};

/// By the rule, the levels span the block's range and zero. A search also tries narrower steps,
/// each with the two nearest zero points.
class ZeroPointTrials {
 public:
  static constexpr std::size_t kMost = 21;

  ZeroPointTrials(const Scheme& scheme, Extrema range);

  /// If there is only one, it needs no trying.
  std::size_t size() const { return size_; }
  const ZeroPointGrid& operator[](std::size_t trial) const { return grids_[trial]; }

  /// `errors` has each trial's Σ importance · (w / scale − level)², summed as floats in the order
  /// of the weights. The zero point is never 0.
  ZeroPointGrid best(const float* errors) const;

 private:
  ScaleType type_;
  std::array<ZeroPointGrid, kMost> grids_;
  std::size_t size_ = 0;
};

}  // namespace quantscope
