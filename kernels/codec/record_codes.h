#pragma once

#include <cstddef>

#include "kernels/codec/load.h"

// Where the codes of ggml's plain records lie, for the fast paths of the CPU and the GPU. A byte
// holds codes that are far apart, so these work on a whole block, with one code in each byte.

namespace quantscope {

QS_INLINE bool isPlainRecord(Packing packing) { return packing >= Packing::SingleBits; }

/// A block of 256 base-3 digits fills three runs of bytes. Digit p of a run's byte j belongs to
/// its weight j + p · bytes.
struct DigitRun {
  std::uint32_t firstWeight = 0;
  std::uint32_t firstByte = 0;
  std::uint32_t bytes = 0;
  std::uint32_t digits = 0;
};

constexpr int kDigitRuns = 3;
constexpr std::uint32_t kDigitsPerByte = 5;

QS_INLINE DigitRun digitRun(int index) {
  if (index == 0) return {0, 0, 32, kDigitsPerByte};
  return index == 1 ? DigitRun{160, 32, 16, kDigitsPerByte} : DigitRun{240, 48, 4, 4};
}

struct DigitPlace {
  std::uint32_t byte = 0;
  std::uint32_t digit = 0;  ///< Zero is the most significant.
};

QS_INLINE DigitPlace digitPlaceOf(std::uint32_t weight) {
  const auto in = [weight](const DigitRun run) {
    const std::uint32_t own = weight - run.firstWeight;
    return DigitPlace{run.firstByte + own % run.bytes, own / run.bytes};
  };
  if (weight < digitRun(1).firstWeight) return in(digitRun(0));
  return weight < digitRun(2).firstWeight ? in(digitRun(1)) : in(digitRun(2));
}

/// The byte is the digits' number as a fraction of 243, in 256ths and rounded up. So a decoder
/// needs no division: each multiplication by 3 moves the next digit to the front.
QS_INLINE std::uint32_t byteOfDigits(std::uint32_t number) { return (256 * number + 242) / 243; }

QS_INLINE std::uint32_t digitOf(std::uint32_t byte, std::uint32_t digit) {
  const auto power = static_cast<std::uint32_t>(0x51'1B'09'03'01ULL >> (8 * digit));
  return (byte * power & 0xFFU) * 3 >> 8;
}

QS_INLINE std::uint32_t withDigit(std::uint32_t byte, std::uint32_t digit, std::uint32_t code) {
  std::uint32_t number = 0;
  for (std::uint32_t i = 0; i < kDigitsPerByte; ++i) {
    number = 3 * number + (i == digit ? code : digitOf(byte, i));
  }
  return byteOfDigits(number);
}

/// The bytes that the codes of one scale take.
QS_INLINE std::uint32_t recordCodeBytes(Packing packing) {
  if (packing == Packing::SingleBits) return 16;
  if (packing == Packing::SplitPairs) return 64;
  return packing == Packing::Digits ? 52 : 8;
}

/// Byte `j` of those.
QS_INLINE std::uint32_t recordCodeByte(Packing packing, const std::uint8_t* codes,
                                       std::uint32_t j) {
  const auto join = [codes](std::uint32_t first, std::uint32_t apart, std::uint32_t bits) {
    std::uint32_t byte = 0;
    for (std::uint32_t i = 0; i * bits < 8; ++i) {
      byte |= std::uint32_t{codes[first + i * apart]} << (i * bits);
    }
    return byte;
  };
  if (packing == Packing::SingleBits) return join(8 * j, 1, 1);
  if (packing == Packing::SplitPairs) return join(j / 32 * 128 + j % 32, 32, 2);
  if (packing == Packing::ShortNibbles) return join(j, 8, 4);
  const DigitRun run = digitRun(j < digitRun(1).firstByte ? 0 : j < digitRun(2).firstByte ? 1 : 2);
  const std::uint32_t first = run.firstWeight + j - run.firstByte;
  std::uint32_t number = 0;
  for (std::uint32_t i = 0; i < kDigitsPerByte; ++i) {
    number = 3 * number + (i < run.digits ? codes[first + i * run.bytes] : 0);
  }
  return byteOfDigits(number);
}

/// The code of weight `i` among those bytes.
QS_INLINE std::uint32_t recordCodeAt(Packing packing, const std::byte* bytes, std::uint32_t i) {
  const auto byte = [bytes](std::uint32_t j) { return static_cast<std::uint32_t>(bytes[j]); };
  if (packing == Packing::SingleBits) return byte(i / 8) >> (i % 8) & 1U;
  if (packing == Packing::SplitPairs) return byte(i / 128 * 32 + i % 32) >> (i / 32 % 4 * 2) & 3U;
  if (packing == Packing::ShortNibbles) return byte(i % 8) >> (i / 8 * 4) & 15U;
  const DigitPlace place = digitPlaceOf(i);
  return digitOf(byte(place.byte), place.digit);
}

/// ggml ignores the sign of an FP8 scale, and reads 0x7F as zero, though not 0xFF.
QS_INLINE float recordScaleValue(ScaleType type, std::uint32_t bits) {
  constexpr std::uint32_t kNotANumber = 0x7F;
  if (type != ScaleType::E4M3) return scaleValue(type, bits);
  if ((bits & kNotANumber) == kNotANumber) return bits == kNotANumber ? 0 : 480;
  return scaleValue(type, bits & kNotANumber);
}

/// storedStep, for bytes that another encoder may have written.
QS_INLINE Step recordStep(const Codec& codec, const Grid& grid, const Cell& cell) {
  const std::byte* stored = grid.scales.at(cell.row, cell.blockInRow);
  Step step{recordScaleValue(codec.scaleType, loadNumber(stored, scaleBytesOf(codec)))};
  if (grid.factor != nullptr) step.scale /= floatOf(loadNumber(grid.factor, 4));
  return step;
}

}  // namespace quantscope
