#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/codec/codec.h"

namespace quantscope::simd {

/// Packs one code per byte. `codes` is read up to the next multiple of 32, and bit planes store
/// what stands there.
void packCodes(const Codec& codec, const std::uint8_t* codes, std::size_t count, std::byte* out);

/// The reverse. `codes` is written up to the next multiple of 32.
void unpackCodes(const Codec& codec, const std::byte* packed, std::size_t count,
                 std::uint8_t* codes);

inline void storeNumber(std::byte* out, std::uint32_t bits, int bytes) {
  if (bytes == 2) {
    std::memcpy(out, &bits, 2);
  } else if (bytes == 4) {
    std::memcpy(out, &bits, 4);
  } else {
    *out = static_cast<std::byte>(bits);
  }
}

}  // namespace quantscope::simd
