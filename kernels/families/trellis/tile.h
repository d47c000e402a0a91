#pragma once

#include <cstdint>

#include "kernels/numbers/bits.h"

// A tile of 16 × 16 rotated weights is stored as a ring of 256·K bits. Each of its positions shifts
// K bits into a state of 16, and a hash of that state is the position's value. This is the bitshift
// trellis of QTIP (Tseng et al., 2024), in the order and with the codebooks of ExLlamaV3.

namespace quantscope::trellis {

constexpr int kSide = 16;
constexpr int kPositions = kSide * kSide;
constexpr int kStateBits = 16;
constexpr int kStates = 1 << kStateBits;
constexpr int kMostBits = 8;

/// The size of the Hadamard rotation, to which both sides of a matrix are padded.
constexpr int kRotation = 128;

QS_INLINE constexpr int wordsOfRing(int bits) { return kPositions * bits / 32; }

struct Place {
  int input = 0;
  int output = 0;
};

/// The order is that of a tensor core's fragment.
QS_INLINE constexpr Place placeOf(int position) {
  return {position / 8 % 4 * 2 + position % 2 + position / 2 % 2 * 8,
          position / 32 + position / 4 % 2 * 8};
}

QS_INLINE constexpr int positionOf(Place place) {
  return place.output % 8 * 32 + place.input % 8 / 2 * 8 + place.output / 8 * 4 +
         place.input / 8 * 2 + place.input % 2;
}

/// The ring runs down from the highest bit of each little-endian word. This is its own inverse.
QS_INLINE constexpr int storedBitOf(int ringBit) { return ringBit ^ 31; }

/// The 16 bits of the ring that end with those of `position`.
QS_INLINE std::uint32_t stateAt(const std::uint32_t* ring, int bits, int position) {
  const int last = (position + 1) * bits - 1;
  const int word = last / 32;
  const std::uint64_t before = ring[(word == 0 ? wordsOfRing(bits) : word) - 1];
  return static_cast<std::uint32_t>((before << 32 | ring[word]) >> (31 - last % 32)) % kStates;
}

/// One word of the ring whose positions have these `codes`.
QS_INLINE std::uint32_t wordOf(const std::uint8_t* codes, int bits, int word) {
  const int last = (32 * word + 31) / bits;
  std::uint64_t stream = 0;
  for (int position = 32 * word / bits; position <= last; ++position) {
    stream = stream << bits | codes[position];
  }
  return static_cast<std::uint32_t>(stream >> ((last + 1) * bits - 32 * (word + 1)));
}

/// A codebook is named by the multiplier of its hash. We write only `mul1`.
constexpr std::uint32_t kMul1 = 0x83DCD12DU;
constexpr std::uint32_t kMcg = 0xCBAC1FEDU;
constexpr std::uint32_t k3Inst = 89226354U;

/// The values of `mul1` are evenly spaced, so its search can count in these levels.
constexpr int kHighestLevel = 4 * 255;
constexpr float kLevelStep = 1774 * 0x1p-18F;
constexpr float kLevelZero = 1024 * kLevelStep - 10.3828125F;

QS_INLINE int levelOf(std::uint32_t state) {
  const std::uint32_t hash = state * kMul1;
  return static_cast<int>((hash & 255) + (hash >> 8 & 255) + (hash >> 16 & 255) + (hash >> 24));
}

/// What a search aims at for a value, in half levels.
QS_INLINE std::int16_t targetOf(float value) {
  const float halves = (value - kLevelZero) * (2 / kLevelStep);
  return static_cast<std::int16_t>(roundToEven(clampTo(halves, 0.0F, float{2 * kHighestLevel})));
}

/// Rounded to binary16, as the runtime's kernels have it.
QS_INLINE float valueOf(std::uint32_t multiplier, std::uint32_t state) {
  float value = static_cast<float>(levelOf(state)) * kLevelStep + kLevelZero;
  if (multiplier == kMcg || multiplier == k3Inst) {
    const std::uint32_t hash = state * multiplier + (multiplier == k3Inst ? 64248484U : 0);
    const std::uint32_t halves = (hash & 0x8FFF8FFFU) ^ 0x3B603B60U;
    value = halfToFloat(halves & 0xFFFFU) + halfToFloat(halves >> 16);
  }
  return halfToFloat(floatToHalf(value));
}

}  // namespace quantscope::trellis
