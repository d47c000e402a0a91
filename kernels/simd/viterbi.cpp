#include "kernels/simd/viterbi.h"

#include <hwy/aligned_allocator.h>

#include <array>

#include "kernels/simd/fixed_width.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/viterbi.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using namespace trellis;

using Costs = hn::CappedTag<std::uint32_t, 16>;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Costs()));
constexpr int kVectors = 2;  ///< Their minima do not wait for each other.
constexpr int kRun = kVectors * kLanes;

/// The level of every branch, in the order in which `advanceBy` reads them.
hwy::AlignedFreeUniquePtr<std::uint32_t[]> levelsInOrder(int bits) {
  auto levels = hwy::AllocateAligned<std::uint32_t>(kStates);
  std::uint32_t* level = levels.get();
  for (int first = 0; first < survivorsOf(bits); first += kRun) {
    for (int state = first; state < kStates; state += survivorsOf(bits)) {
      for (int i = 0; i < kRun; ++i) *level++ = levelOf(state + i) * levelUnitOf(bits);
    }
  }
  return levels;
}

/// For each lane's survivor, the cost of the one before it. 2^K neighbours share that.
template <int kBits>
HWY_INLINE hn::Vec<Costs> costsBefore(const std::uint32_t* first) {
  const Costs d;
  if constexpr (1 << kBits >= kLanes) {
    return hn::Set(d, *first);
  } else {
    const auto shared = hn::IndicesFromVec(d, hn::ShiftRight<kBits>(hn::Iota(d, 0)));
    return hn::TableLookupLanes(hn::LoadU(d, first), shared);
  }
}

template <int kBits>
void advanceBy(int target, const std::uint32_t* HWY_RESTRICT costs,
               std::uint32_t* HWY_RESTRICT next, std::uint8_t* HWY_RESTRICT branches) {
  static const auto kLevels = levelsInOrder(kBits);
  const Costs d;
  const hn::RebindToSigned<Costs> signedCosts;
  const hn::Rebind<std::uint8_t, Costs> bytes;
  const auto wanted = hn::Set(d, target * targetUnitOf(kBits));
  const auto branchBits = hn::Set(d, (1U << kBits) - 1);
  const std::uint32_t* level = kLevels.get();

  for (int first = 0; first < survivorsOf(kBits); first += kRun) {
    hn::Vec<Costs> least[kVectors] = {hn::Set(d, ~0U), hn::Set(d, ~0U)};
    const std::uint32_t* before = costs + (first >> kBits);
#pragma GCC unroll 8
    for (int branch = 0; branch < 1 << kBits; ++branch, before += survivorsOf(2 * kBits)) {
#pragma GCC unroll 2
      for (int i = 0; i < kVectors; ++i, level += kLanes) {
        const auto miss = hn::Sub(hn::Load(d, level), wanted);
        const auto cost = costsBefore<kBits>(before + (i * kLanes >> kBits));
        least[i] = hn::Min(least[i], hn::Add(cost, hn::Mul(miss, miss)));
      }
    }
#pragma GCC unroll 2
    for (int i = 0; i < kVectors; ++i) {
      const int survivor = first + i * kLanes;
      const auto branch = hn::BitCast(signedCosts, hn::And(least[i], branchBits));
      hn::StoreU(hn::DemoteTo(bytes, branch), bytes, branches + survivor);
      const auto own = hn::ShiftRight<kStateBits - 2 * kBits>(
          hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<std::uint32_t>(survivor))));
      hn::StoreU(hn::Or(hn::AndNot(branchBits, least[i]), own), d, next + survivor);
    }
  }
}

}  // namespace

void advanceSurvivors(int bits, int target, const std::uint32_t* costs, std::uint32_t* next,
                      std::uint8_t* branches) {
  static constexpr std::array kByBits = {advanceBy<1>, advanceBy<2>, advanceBy<3>, advanceBy<4>,
                                         advanceBy<5>, advanceBy<6>, advanceBy<7>, advanceBy<8>};
  kByBits[bits - 1](target, costs, next, branches);
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::simd {

HWY_EXPORT(advanceSurvivors);

const TileSearch& vectorTileSearch() {
  static const HostTileSearch search(
      [](auto... arguments) { HWY_DYNAMIC_DISPATCH(advanceSurvivors)(arguments...); });
  return search;
}

}  // namespace quantscope::simd
#endif
