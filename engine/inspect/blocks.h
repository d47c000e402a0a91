#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/analysis/stored_bit.h"

namespace quantscope {

/// What became of one block, or of one part of a long block, as Blocks cuts them.
struct BlockError {
  Range weights;
  double errorSquares = 0;
  double weightSquares = 0;
  float peak = 0;  ///< The largest magnitude of a weight.
  float maxError = 0;
  std::int64_t maxErrorAt = 0;

  double sqnrDb() const;

  /// The peak over the RMS of the weights.
  double crest() const;
};

/// The `count` blocks of a quantized tensor with the most squared error, the worst first, and of
/// equals the earlier. Blocks without error are left out.
std::vector<BlockError> worstBlocksOf(Quantizer& quantizer, const ModelPointer& model,
                                      const TensorResult& result, std::size_t count, Task& task);

/// What a weight can be before its scale and offset, by code where it has one of its own. Empty for
/// a cast or a trellis, and nothing while a byte of a stored codebook is missing.
std::optional<std::vector<float>> codeLevelsOf(const Layout& layout, const ByteLookup& byteAt);

/// One of the stored numbers that a weight is decoded from.
struct StoredItem {
  int field = 0;
  int plane = 0;
  std::int64_t firstBit = 0;  ///< Where its lowest bit lies in that plane.
  std::uint32_t bits = 0;
  float value = 0;  ///< As storedValue gives it.
};

/// One for each field that `weight` uses, or nothing while a byte is missing.
std::optional<std::vector<StoredItem>> storedItemsOf(const Layout& layout, std::int64_t weight,
                                                     const ByteLookup& byteAt);

}  // namespace quantscope
