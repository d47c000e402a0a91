#include "kernels/simd/packing.h"

#include <array>
#include <utility>

namespace quantscope::simd {
namespace {

// Eight codes at a time, one in each byte of a 64-bit word.

constexpr std::uint64_t kEachByte = 0x0101010101010101;

constexpr std::uint64_t lowBits(int count) { return (std::uint64_t{1} << count) - 1; }

std::uint64_t loadEight(const std::uint8_t* codes) {
  std::uint64_t word = 0;
  std::memcpy(&word, codes, sizeof word);
  return word;
}

template <int kBits>
constexpr std::uint64_t squeeze(std::uint64_t word) {
  word = (word & 0x00FF00FF00FF00FF) | (word & 0xFF00FF00FF00FF00) >> (8 - kBits);
  word = (word & 0x0000FFFF0000FFFF) | (word & 0xFFFF0000FFFF0000) >> (16 - 2 * kBits);
  return (word & 0x00000000FFFFFFFF) | (word & 0xFFFFFFFF00000000) >> (32 - 4 * kBits);
}

template <int kBits>
constexpr std::uint64_t spread(std::uint64_t word) {
  constexpr std::uint64_t kFours = lowBits(4 * kBits);
  constexpr std::uint64_t kPairs = lowBits(2 * kBits) * 0x0000000100000001;
  constexpr std::uint64_t kOnes = lowBits(kBits) * 0x0001000100010001;
  word = (word & kFours) | (word >> (4 * kBits) & kFours) << 32;
  word = (word & kPairs) | (word >> (2 * kBits) & kPairs) << 16;
  return (word & kOnes) | (word >> kBits & kOnes) << 8;
}

template <int kBits>
void packStream(const std::uint8_t* codes, std::size_t count, std::byte* out) {
  for (; count >= 8; count -= 8, codes += 8, out += kBits) {
    const std::uint64_t word = squeeze<kBits>(loadEight(codes));
    std::memcpy(out, &word, kBits);
  }
  if (count == 0) return;
  const std::uint64_t word =
      squeeze<kBits>(loadEight(codes) & lowBits(8 * static_cast<int>(count)));
  std::memcpy(out, &word, (count * kBits + 7) / 8);
}

template <int kBits>
void unpackStream(const std::byte* packed, std::size_t count, std::uint8_t* codes) {
  for (std::size_t i = 0; i < count; i += 8, packed += kBits) {
    std::uint64_t word = 0;
    if (count - i >= 8) {
      std::memcpy(&word, packed, kBits);
    } else {
      std::memcpy(&word, packed, ((count - i) * kBits + 7) / 8);
    }
    word = spread<kBits>(word);
    std::memcpy(codes + i, &word, sizeof word);
  }
}

void packPlanes(int bits, const std::uint8_t* codes, std::size_t count, std::byte* out) {
  for (std::size_t first = 0; first < count; first += 32) {
    for (int plane = 0; plane < bits; ++plane) {
      for (std::size_t i = first; i < first + 32; i += 8) {
        // The product gathers the lowest bit of each byte in the top byte.
        const std::uint64_t ones = loadEight(codes + i) >> plane & kEachByte;
        *out++ = static_cast<std::byte>(ones * 0x0102040810204080 >> 56);
      }
    }
  }
}

void unpackPlanes(int bits, const std::byte* packed, std::size_t count, std::uint8_t* codes) {
  for (std::size_t first = 0; first < count; first += 32, packed += std::ptrdiff_t{4} * bits) {
    for (std::size_t eighth = 0; eighth < 4; ++eighth) {
      std::uint64_t word = 0;
      for (int plane = 0; plane < bits; ++plane) {
        const auto ones = std::to_integer<std::uint64_t>(packed[eighth + std::size_t{4} * plane]);
        word |= spread<1>(ones) << plane;
      }
      std::memcpy(codes + first + 8 * eighth, &word, sizeof word);
    }
  }
}

constexpr std::array kStreamPackers = {packStream<2>, packStream<3>, packStream<4>, packStream<5>,
                                       packStream<6>, packStream<7>, packStream<8>};
constexpr std::array kStreamUnpackers = {unpackStream<2>, unpackStream<3>, unpackStream<4>,
                                         unpackStream<5>, unpackStream<6>, unpackStream<7>,
                                         unpackStream<8>};

}  // namespace

void packCodes(const Codec& codec, const std::uint8_t* codes, std::size_t count, std::byte* out) {
  if (codec.packing == Packing::BitPlanes) return packPlanes(codec.bits, codes, count, out);
  kStreamPackers[codec.bits - 2](codes, count, out);
}

void unpackCodes(const Codec& codec, const std::byte* packed, std::size_t count,
                 std::uint8_t* codes) {
  if (codec.packing == Packing::BitPlanes) return unpackPlanes(codec.bits, packed, count, codes);
  kStreamUnpackers[codec.bits - 2](packed, count, codes);
}

}  // namespace quantscope::simd
