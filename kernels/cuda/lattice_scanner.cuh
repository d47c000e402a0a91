#pragma once

#include <utility>

#include "kernels/families/lattice/grids.h"
#include "kernels/families/lattice/nearest.h"

// The Scanner of nearest.h for one thread. The grid is compiled into the code, so that the tables
// are registers and a row takes two instructions: a sum of three, and a sum with a minimum.

namespace quantscope::cuda {
namespace {

template <LatticeKind kKind>
__device__ const auto deviceGrid = kGridOf<kKind>;

template <LatticeKind kKind, int kRow>
constexpr unsigned kRanksOf = kGridOf<kKind>.rows[kRow];

/// A key is a row's cost, above its number.
constexpr int kCostShift = 16;
constexpr int kRowsAtOnce = 128;  ///< Compilers limit the length of a fold.

using NibbleCosts = std::uint32_t[4][16];

template <unsigned kRanks, unsigned kRow>
__device__ __forceinline__ void tryRow(const NibbleCosts& tables, std::uint32_t& least) {
  const std::uint32_t upper = tables[3][kRanks >> 12] + tables[2][kRanks >> 8 & 15];
  // As assembly, these thousands of sums are spared the optimiser's long search for a better order.
  asm("{ .reg .u32 key; add.u32 key, %1, %2; add.u32 key, key, %3; add.u32 key, key, %4;"
      "  min.u32 %0, %0, key; }"
      : "+r"(least)
      : "r"(upper), "r"(tables[1][kRanks >> 4 & 15]), "r"(tables[0][kRanks & 15]), "n"(kRow));
}

template <LatticeKind kKind, int kFirst, int... kRows>
__device__ __forceinline__ void tryRows(const NibbleCosts& tables, std::uint32_t (&least)[2],
                                        std::integer_sequence<int, kRows...> rows) {
  (tryRow<kRanksOf<kKind, kFirst + kRows>, kFirst + kRows>(tables, least[kRows % 2]), ...);
  if constexpr (kFirst + kRowsAtOnce < latticeTypeOf(kKind).rowCount()) {
    tryRows<kKind, kFirst + kRowsAtOnce>(tables, least, rows);
  }
}

/// The least key, for the first row of a group.
template <LatticeKind kKind>
__device__ __noinline__ std::uint32_t leastKeyOf(LevelCosts costs) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  NibbleCosts tables;
#pragma unroll
  for (int i = 0; i < 64; ++i)
    tables[i / 16][i % 16] = costs.ofNibble(type, i / 16, i % 16) << kCostShift;
  std::uint32_t least[2] = {~0U, ~0U};
  tryRows<kKind, 0>(tables, least, std::make_integer_sequence<int, kRowsAtOnce>());
  return min(least[0], least[1]);
}

template <LatticeKind kKind>
struct UnrolledScanner {
  static constexpr LatticeKind kGrid = kKind == LatticeKind::Iq1M ? LatticeKind::Iq1S : kKind;

  const std::uint16_t* grid;

  __device__ UnrolledScanner() : grid(deviceGrid<kGrid>.rows) {}

  __device__ bool scan(LevelCosts costs, GroupCode& code) const {
    std::uint32_t key = leastKeyOf<kGrid>(costs);
    code.rows[0] = static_cast<std::uint16_t>(key);
    if constexpr (latticeTypeOf(kKind).rowsPerGroup() == 2) {
#pragma unroll
      for (int i = 0; i < 8; ++i) costs.words[i / 4][i % 4] = costs.words[i / 4][4 + i % 4];
      const std::uint32_t second = leastKeyOf<kGrid>(costs);
      code.rows[1] = static_cast<std::uint16_t>(second);
      key = max(key, second);
    }
    return key >> kCostShift < LevelCosts::kMost;
  }
};

}  // namespace
}  // namespace quantscope::cuda
