#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/codec/super_block.h"

namespace quantscope::simd {

/// Packs one code per byte. `codes` is read up to the next multiple of 32, and a packing that
/// pads with a code takes it from there.
void packCodes(const Codec& codec, const std::uint8_t* codes, std::size_t count, std::byte* out);

constexpr std::uint32_t kRecordCodes = 32;

/// packCodes for each of `records` blocks of kRecordCodes, whose bytes lie `stride` apart.
void packRecords(const Codec& codec, const std::uint8_t* codes, std::size_t records, std::byte* out,
                 std::size_t stride);

/// The reverse of packCodes. `codes` is written up to the next multiple of 32.
void unpackCodes(const Codec& codec, const std::byte* packed, std::size_t count,
                 std::uint8_t* codes);

void ranksToCodes(const Codec& codec, const Codebook& book, std::uint8_t* ranks, std::size_t count);

/// Writes the whole record.
void packSuperBlock(const SuperFormat& format, const SuperChoice& choice, const std::uint8_t* codes,
                    std::byte* record);
void unpackSuperBlock(const SuperFormat& format, const std::byte* record, std::uint8_t* codes);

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
