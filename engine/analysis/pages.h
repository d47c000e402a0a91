#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"
#include "engine/task.h"

namespace quantscope {

/// The layout in which an export stores a tensor: that of its new scheme, or of its old one if it
/// is packed and kept. Null if it is stored as plain values.
std::shared_ptr<const Layout> exportedLayout(const TensorInfo& tensor,
                                             const Assignment& assignment);

/// The same, but throws std::invalid_argument in place of null.
std::shared_ptr<const Layout> requireLayout(const Model& model, const TensorResult& result);

/// The part of `range` that lies within `bounds`.
Range intersection(Range range, Range bounds);

/// A chunk's weights and its pieces of every plane, in host memory.
class PackedChunk {
 public:
  /// A size that a page waits only briefly for.
  static constexpr std::int64_t kWeights = std::int64_t{1} << 20;

  PackedChunk(const PackedSource& source, const PackedSource::Access& access, const Chunk& chunk);

  const Weights& weights() const { return weights_; }
  std::span<const std::byte* const> planes() const { return {planes_.data(), planes_.size()}; }

 private:
  std::vector<std::byte> loaded_;
  Weights weights_;
  std::vector<std::vector<std::byte>> storage_;
  std::vector<std::byte*> planes_;
};

// These cut the range to what exists. They throw as requireLayout does, and for a missing plane.

BytePage readBytePage(Backend& backend, const PreparedModel& model, const TensorResult& result,
                      int plane, Range bytes, Task& task);

WeightPage readWeightPage(Backend& backend, const PreparedModel& model, const TensorResult& result,
                          Range weights, Task& task);

}  // namespace quantscope
