#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/codec/codec.h"

namespace quantscope {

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

// Packing takes eight codes at a time, one in each byte of a 64-bit word.

constexpr std::uint64_t kEachByte = 0x0101010101010101;

inline void storeEight(void* out, std::uint64_t word) { std::memcpy(out, &word, sizeof word); }

/// Two such words, which the compiler keeps in one vector.
using Sixteen = std::uint64_t __attribute__((vector_size(16)));

inline void storeSixteen(void* out, Sixteen words) { std::memcpy(out, &words, sizeof words); }

inline Sixteen loadSixteen(const void* codes) {
  Sixteen words = {};
  std::memcpy(&words, codes, sizeof words);
  return words;
}

inline std::uint64_t loadEight(const void* codes) {
  std::uint64_t word = 0;
  std::memcpy(&word, codes, sizeof word);
  return word;
}

inline void storeNumber(std::byte* out, std::uint32_t bits, int bytes) {
  if (bytes == 2) {
    std::memcpy(out, &bits, 2);
  } else if (bytes == 4) {
    std::memcpy(out, &bits, 4);
  } else {
    *out = static_cast<std::byte>(bits);
  }
}

}  // namespace quantscope
