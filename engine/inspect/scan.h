#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"
#include "engine/task.h"

namespace quantscope {

/// The rows and columns in which a tensor is shown, whatever its scheme: a row is the last axis, or
/// one filter of a channels-first convolution.
Matrix shownMatrix(const TensorInfo& tensor);

using FloatSink = std::function<void(Range weights, std::span<const float> values)>;

/// Streams weights of a floating-point tensor in order, and advances `task` by their bytes.
void scanWeights(const PreparedModel& model, std::size_t tensor, Range weights, Task& task,
                 const FloatSink& sink);

/// Cuts `weights` where rows end, and calls `visit(row, columns)` for each part.
template <typename Visit>
void forEachRow(Range weights, std::int64_t rowLength, const Visit& visit) {
  for (std::int64_t row = weights.begin / rowLength; row * rowLength < weights.end; ++row) {
    const std::int64_t start = row * rowLength;
    visit(row, Range{std::max<std::int64_t>(weights.begin - start, 0),
                     std::min(weights.end - start, rowLength)});
  }
}

/// Cuts a quantized tensor into its blocks, and those that are longer than `longest` into parts.
class Blocks {
 public:
  /// As many weights as one plot can show apart.
  static constexpr std::int64_t kLongestShown = 256;

  explicit Blocks(const Layout& layout, std::int64_t longest = kLongestShown);

  /// The block or part that holds `weight`.
  Range around(std::int64_t weight) const;

  /// Calls `visit(block, part)` for each block that `weights` touch, with the part that they cover.
  template <typename Visit>
  void forEach(Range weights, const Visit& visit) const {
    for (std::int64_t next = weights.begin; next < weights.end;) {
      const Range block = around(next);
      visit(block, Range{next, std::min(block.end, weights.end)});
      next = block.end;
    }
  }

 private:
  std::int64_t rowLength_;
  std::int64_t blockSize_;
  std::int64_t longest_;
};

/// How many consecutive weights of a block have one scale. Zero for a cast, which has none.
std::int64_t weightsPerScale(const Layout& layout);

}  // namespace quantscope
