#pragma once

#include <cstddef>
#include <type_traits>

#include "kernels/numbers/bits.h"

// What tells ggml's lattice types apart. A block has 256 weights and one f16 number d. Each *span*
// of 16 or 32 weights has a sub-scale s, and each *group* of 8 has one or two rows of a fixed grid:
//
//   w = d · (2s + 1) · unit · (±grid[row][j] + shift)

namespace quantscope {

/// A row's `kind`.
enum class LatticeKind { Iq1S, Iq1M, Iq2Xxs, Iq2Xs, Iq2S, Iq3Xxs, Iq3S };

constexpr int kLatticeBlock = 256;
constexpr int kLatticeGroup = 8;
constexpr int kLongestSpan = 32;
constexpr int kLongestLatticeRecord = 110;

/// Where the items of one field lie in a record, in bits. An item spans at most two bytes.
struct BitPlace {
  int first;
  int width;       ///< Zero where the type has no such field.
  int step;        ///< To the next item,
  int stepOfFour;  ///< and to the next four.

  /// Without steps, items follow one another.
  QS_INLINE constexpr BitPlace(int firstBit = 0, int bits = 0, int toNext = 0, int toNextFour = 0)
      : first(firstBit),
        width(bits),
        step(toNext > 0 ? toNext : bits),
        stepOfFour(toNextFour > 0 ? toNextFour : 4 * step) {}

  QS_INLINE constexpr int bitOf(int item) const {
    return first + item % 4 * step + item / 4 * stepOfFour;
  }
  QS_INLINE constexpr std::uint32_t mask() const { return (1U << width) - 1; }

  QS_INLINE std::uint32_t get(const std::byte* record, int item) const {
    if (width == 0) return 0;
    const int bit = bitOf(item);
    auto bits = static_cast<std::uint32_t>(record[bit / 8]);
    if (bit % 8 + width > 8) bits |= static_cast<std::uint32_t>(record[bit / 8 + 1]) << 8;
    return bits >> bit % 8 & mask();
  }

  QS_INLINE void set(std::byte* record, int item, std::uint32_t value) const {
    if (width == 0) return;
    const int bit = bitOf(item);
    const std::uint32_t flips = ((get(record, item) ^ value) & mask()) << bit % 8;
    const auto flip = [&](int byte, std::uint32_t bits) {
      record[byte] = static_cast<std::byte>(static_cast<std::uint32_t>(record[byte]) ^ bits);
    };
    flip(bit / 8, flips);
    if (bit % 8 + width > 8) flip(bit / 8 + 1, flips >> 8);
  }
};

/// The values that occur in a grid. All but the highest are evenly spaced.
struct GridLevels {
  int count = 0;
  int lowest = 0;
  int step = 0;
  int highest = 0;

  QS_INLINE constexpr int operator[](int rank) const {
    return lowest + step * rank + (rank == count - 1 ? highest - lowest - step * (count - 1) : 0);
  }
};

struct LatticeType {
  int recordBytes = 0;
  int span = 0;
  int rowLength = 8;
  GridLevels levels = {};
  float unit = 1;
  int shiftSpan = 0;  ///< The weights that one shift moves.

  BitPlace scaleNibbles = {0, 4};
  BitPlace subScales = {};
  BitPlace rows = {};
  BitPlace highRows = {};  ///< The further bits of a row's number.
  BitPlace signs = {};     ///< With 7 bits, the eighth sign makes the number of minus signs even.
  BitPlace shifts = {};

  QS_INLINE constexpr int rowCount() const { return 1 << (rows.width + highRows.width); }
  QS_INLINE constexpr int rowsPerGroup() const { return kLatticeGroup / rowLength; }
  QS_INLINE constexpr int groupsPerSpan() const { return span / kLatticeGroup; }
  QS_INLINE constexpr int spans() const { return kLatticeBlock / span; }
  QS_INLINE constexpr int topSubScale() const { return static_cast<int>(subScales.mask()); }
  QS_INLINE constexpr bool isSigned() const { return signs.width > 0; }
  QS_INLINE constexpr bool hasParity() const { return signs.width == 7; }

  /// A Grid points to a record's rows, which may not be its start.
  QS_INLINE std::byte* recordOfRows(std::byte* at) const { return at - rows.first / 8; }

  /// A sub-scale's multiple of d.
  QS_INLINE constexpr float multiple(int subScale) const {
    return static_cast<float>(2 * subScale + 1) * unit;
  }
  QS_INLINE constexpr float shift(std::uint32_t bit) const {
    return shiftSpan == 0 ? 0 : (bit == 0 ? 0.125F : -0.125F);
  }
};

QS_INLINE constexpr LatticeType latticeTypeOf(LatticeKind kind) {
  constexpr GridLevels kTernary{3, -1, 1, 1};
  constexpr GridLevels kTwoBits{3, 8, 17, 43};
  switch (kind) {
    case LatticeKind::Iq1S:
      return {.recordBytes = 50,
              .span = 32,
              .levels = kTernary,
              .shiftSpan = 32,
              .subScales = {8 * 34 + 12, 3, 16},
              .rows = {8 * 2, 8},
              .highRows = {8 * 34, 3, 3, 16},
              .shifts = {8 * 34 + 15, 1, 16}};
    case LatticeKind::Iq1M:
      return {.recordBytes = 56,
              .span = 16,
              .levels = kTernary,
              .shiftSpan = 8,
              .scaleNibbles = {8 * 48 + 12, 4, 16},
              .subScales = {8 * 48, 3, 3, 16},
              .rows = {0, 8},
              .highRows = {8 * 32, 3, 4},
              .shifts = {8 * 32 + 3, 1, 4}};
    case LatticeKind::Iq2Xxs:
      return {.recordBytes = 66,
              .span = 32,
              .levels = kTwoBits,
              .unit = 0.125F,
              .subScales = {8 * 6 + 28, 4, 64},
              .rows = {8 * 2, 8, 8, 64},
              .signs = {8 * 6, 7, 7, 64}};
    case LatticeKind::Iq2Xs:
      return {.recordBytes = 74,
              .span = 16,
              .levels = kTwoBits,
              .unit = 0.125F,
              .subScales = {8 * 66, 4},
              .rows = {8 * 2, 9, 16},
              .signs = {8 * 2 + 9, 7, 16}};
    case LatticeKind::Iq2S:
      return {.recordBytes = 82,
              .span = 16,
              .levels = kTwoBits,
              .unit = 0.125F,
              .subScales = {8 * 74, 4},
              .rows = {8 * 2, 8},
              .highRows = {8 * 66, 2},
              .signs = {8 * 34, 8}};
    case LatticeKind::Iq3Xxs:
      return {.recordBytes = 98,
              .span = 32,
              .rowLength = 4,
              .levels = {8, 4, 8, 62},
              .unit = 0.25F,
              .subScales = {8 * 66 + 28, 4, 32},
              .rows = {8 * 2, 8},
              .signs = {8 * 66, 7, 7, 32}};
    case LatticeKind::Iq3S:
      return {.recordBytes = 110,
              .span = 32,
              .rowLength = 4,
              .levels = {8, 1, 2, 15},
              .subScales = {8 * 106, 4},
              .rows = {8 * 2, 8},
              .highRows = {8 * 66, 1},
              .signs = {8 * 74, 8}};
  }
  return {};
}

/// Calls `visit` with the kind as a std::integral_constant, for code that is compiled for each.
template <typename Visit>
auto withKind(LatticeKind kind, const Visit& visit) {
  using enum LatticeKind;
  switch (kind) {
    case Iq1S:
      return visit(std::integral_constant<LatticeKind, Iq1S>());
    case Iq1M:
      return visit(std::integral_constant<LatticeKind, Iq1M>());
    case Iq2Xxs:
      return visit(std::integral_constant<LatticeKind, Iq2Xxs>());
    case Iq2Xs:
      return visit(std::integral_constant<LatticeKind, Iq2Xs>());
    case Iq2S:
      return visit(std::integral_constant<LatticeKind, Iq2S>());
    case Iq3Xxs:
      return visit(std::integral_constant<LatticeKind, Iq3Xxs>());
    default:
      return visit(std::integral_constant<LatticeKind, Iq3S>());
  }
}

}  // namespace quantscope
