#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "app/cli/options.h"
#include "engine/analysis/stored_bit.h"

namespace quantscope::cli {

/// The tensor that `bytes` is asked for, a page at a time, so that its size does not matter.
class PackedTensor {
 public:
  /// Throws FileError if there is no such tensor, or if it cannot be quantized.
  PackedTensor(const Options& options, std::optional<Range> blocks);

  const TensorInfo& info() const { return model_->tensors()[result_->tensor]; }
  const Layout& layout() const { return *layout_; }
  bool synthetic() const { return model_->catalogue().synthetic; }

  /// Whether the bytes are those in the file, not newly encoded.
  bool stored() const { return !result_->assignment.scheme; }

  /// The blocks that were asked for.
  Range blocks() const { return blocks_; }

  /// The bytes from `range.begin` on: at least one, and at most a page or the range.
  std::span<const std::byte> bytesFrom(int plane, Range range);

  /// It has every byte of the records of `blocks()`.
  ByteLookup lookup() {
    return [this](int plane, std::int64_t offset) {
      return std::to_integer<std::uint8_t>(bytesFrom(plane, {offset, offset + 1}).front());
    };
  }

  /// The runs of a plane that hold the records of `blocks()` and no others, in order.
  std::vector<Range> recordsIn(int plane) const;

  /// Why the scheme is not the one that was asked for, or empty.
  const std::string& reason() const { return result_->assignment.reason; }

  /// What the bytes say about a weight of `blocks()`.
  const Reading& readingOf(std::int64_t weight);

 private:
  ModelPointer model_;
  Quantizer quantizer_;
  ResultPointer result_;
  std::shared_ptr<const Layout> layout_;
  Range blocks_;
  std::map<int, BytePage> pages_;  ///< The latest of each plane.
  WeightPage weights_;
};

}  // namespace quantscope::cli
