#pragma once

#include "kernels/families/trellis/rotation.h"

namespace quantscope::trellis {

/// What the planes of a matrix hold.
struct CodedMatrix {
  Matrix matrix;
  int bits = 0;
  Scales scales;
  std::vector<std::uint32_t> rings;
  std::uint32_t multiplier = kMul1;

  static CodedMatrix read(const ItemReader& items);
  void write(std::span<std::byte* const> planes) const;

  std::span<const std::uint32_t> ringOf(std::int64_t tile) const {
    return std::span(rings).subspan(tile * wordsOfRing(bits), wordsOfRing(bits));
  }

  /// Writes all its weights.
  void decode(float* weights) const;
};

}  // namespace quantscope::trellis
