#pragma once

#include "kernels/families/lattice/codes.h"

// Finds the grid rows that lie nearest to a group under any importance, by trying them all. What
// makes that affordable is that a weight can take only 3 or 8 levels: their costs are worked out
// once and rounded to bytes, and a row's cost is then a few look-ups in tables that fit a register.
// Sums of bytes are also the same in any order, so each back end scans in its own way.

namespace quantscope {

/// What each weight of a group loses by each level, beyond what it loses by its nearest.
struct LevelCosts {
  static constexpr std::uint32_t kMost = 255;

  /// The cost of rank r for weight j is byte r % 4 of `words[r / 4][j]`.
  std::uint32_t words[2][kLatticeGroup];

  QS_INLINE std::uint32_t of(int weight, int rank) const {
    return words[rank / 4][weight] >> rank % 4 * 8 & kMost;
  }

  /// What `nibble` costs at the given place among a group's 4 or 8 nibbles of ranks.
  QS_INLINE std::uint32_t ofNibble(const LatticeType& type, int place, int nibble) const {
    if (type.rowLength == 4) return of(place, nibble % 8);
    return of(2 * place, nibble % 4) + of(2 * place + 1, nibble / 4);
  }
};

// A Scanner has
//
//   const std::uint16_t* grid
//   bool scan(const LevelCosts&, GroupCode&) const
//
// The latter sets the code's rows to the first of least cost. It fails if one costs kMost or more.

template <LatticeKind kKind>
struct PlainScanner {
  const std::uint16_t* grid;

  bool scan(const LevelCosts& costs, GroupCode& code) const {
    constexpr LatticeType type = latticeTypeOf(kKind);
    for (int half = 0; half < type.rowsPerGroup(); ++half) {
      std::uint32_t tables[4][16];
      for (int i = 0; i < 64; ++i)
        tables[i / 16][i % 16] = costs.ofNibble(type, 4 * half + i / 16, i % 16);
      std::uint32_t least = LevelCosts::kMost;
      for (int row = 0; row < type.rowCount(); ++row) {
        const std::uint32_t ranks = grid[row];
        const std::uint32_t cost = tables[0][ranks & 15U] + tables[1][ranks >> 4 & 15U] +
                                   tables[2][ranks >> 8 & 15U] + tables[3][ranks >> 12];
        if (cost >= least) continue;
        least = cost;
        code.rows[half] = static_cast<std::uint16_t>(row);
      }
      if (least == LevelCosts::kMost) return false;
    }
    return true;
  }
};

/// A group with its signs settled, which they are before any scale is.
struct GroupGoal {
  float targets[kLatticeGroup];  ///< Each weight times its sign.
  float importances[kLatticeGroup];
  float usualImportance;  ///< Near their geometric mean, which no massive input carries away.
  std::uint32_t signs;
};

/// No block can come near this, and its square is far from overflowing.
constexpr float kLargestTarget = 0x1p26F;

QS_INLINE GroupGoal goalOf(const LatticeType& type, const float* weights,
                           const float* importances) {
  GroupGoal goal;
  std::uint32_t signs = 0;
  std::uint32_t meanBits = 0;
  QS_IN_LANES
  for (int j = 0; j < kLatticeGroup; ++j) {
    const float weight = clampTo(weights[j], -kLargestTarget, kLargestTarget);
    goal.targets[j] = type.isSigned() ? fabsf(weight) : weight;
    goal.importances[j] = clampTo(importances[j], 0x1p-40F, 0x1p40F);
    if (type.isSigned()) signs |= bitsOf(weight) >> 31 << j;
    meanBits += bitsOf(goal.importances[j]) / kLatticeGroup;
  }
  if (type.hasParity()) {
    // Where the count is odd, the weight that loses least by it takes the wrong sign.
    std::uint32_t cheapest = ~0U;
    QS_IN_LANES
    for (std::uint32_t j = 0; j < kLatticeGroup; ++j) {
      const std::uint32_t key = (bitsOf(goal.importances[j] * goal.targets[j]) & ~7U) | j;
      cheapest = key < cheapest ? key : cheapest;
    }
    const std::uint32_t flips = parityOf(signs) << cheapest % 8;
    QS_IN_LANES
    for (int j = 0; j < kLatticeGroup; ++j) {
      goal.targets[j] = floatOf(bitsOf(goal.targets[j]) ^ flips >> j << 31);
    }
    signs ^= flips;
  }
  goal.signs = signs;
  goal.usualImportance = floatOf(meanBits);
  return goal;
}

/// `perScale` is the reciprocal of the span's scale.
template <LatticeKind kKind, typename Scanner>
QS_INLINE GroupCode nearestCode(const Scanner& scanner, const GroupGoal& goal, float perScale,
                                std::uint32_t shift) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  constexpr int kLevels = type.levels.count;
  constexpr float kFarthest = 1024;  // Beyond this, squares would no longer tell levels apart.
  constexpr float kFinest = 48.0F / (type.levels.step * type.levels.step);
  float squares[kLevels][kLatticeGroup];
  float least[kLatticeGroup];
  QS_IN_LANES
  for (int j = 0; j < kLatticeGroup; ++j) {
    const float target =
        clampTo(goal.targets[j] * perScale, -kFarthest, kFarthest) - type.shift(shift);
    least[j] = FLT_MAX;
    for (int rank = 0; rank < kLevels; ++rank) {
      const float miss = target - static_cast<float>(type.levels[rank]);
      squares[rank][j] = miss * miss;
      least[j] = lesser(least[j], squares[rank][j]);
    }
  }

  GroupCode code{.signs = static_cast<std::uint8_t>(goal.signs),
                 .shift = static_cast<std::uint8_t>(shift)};
  // A group that lies far from all rows needs coarser costs. In the end they are all 0 or 1.
  for (float resolution = kFinest / goal.usualImportance;; resolution *= 0.125F) {
    LevelCosts costs;
    QS_IN_LANES
    for (int j = 0; j < kLatticeGroup; ++j) {
      std::uint32_t words[2] = {};
      for (int rank = 0; rank < kLevels; ++rank) {
        // Rounding up keeps even the least important weight from a level that is not its nearest.
        const float cost =
            (squares[rank][j] - least[j]) * (goal.importances[j] * resolution) + 0.9999F;
        words[rank / 4] |=
            static_cast<std::uint32_t>(static_cast<int>(lesser(cost, LevelCosts::kMost)))
            << rank % 4 * 8;
      }
      costs.words[0][j] = words[0];
      costs.words[1][j] = words[1];
    }
    if (scanner.scan(costs, code)) return code;
  }
}

}  // namespace quantscope
