#pragma once

#include <cstdint>
#include <span>

#include "kernels/families/trellis/tile.h"

// Viterbi's search for the ring whose levels are nearest to a tile's targets. All is done in
// unsigned integers, so every back end finds the same ring.
//
// A survivor is the 16 − K bits that one state hands to the next. It is reached by 2^K branches,
// one for each value of the K bits that have just left the state. Costs are multiples of 2^K, and a
// survivor keeps its own top K bits below its cost, so that the least sum also names its branch.
//
// A ring ends where it begins. A first pass across the seam chooses the survivor there, and a
// second goes once around, from that survivor and back to it.

namespace quantscope {
namespace trellis {

QS_INLINE constexpr int survivorsOf(int bits) { return kStates >> bits; }

/// What targets and levels are multiplied by, for a miss's square to be a multiple of 2^K.
QS_INLINE constexpr int targetUnitOf(int bits) { return 1 << (bits + 1) / 2; }
QS_INLINE constexpr int levelUnitOf(int bits) { return 2 * targetUnitOf(bits); }

QS_INLINE constexpr std::uint32_t withBranch(std::uint32_t cost, int survivor, int bits) {
  return (cost & ~0U << bits) | static_cast<std::uint32_t>(survivor) >> (kStateBits - 2 * bits);
}

QS_INLINE constexpr int survivorBefore(int survivor, int branch, int bits) {
  return branch << (kStateBits - 2 * bits) | survivor >> bits;
}

/// Far more than it costs to steer from one survivor to another. Sums may wrap, but only for
/// targets that lie wholly beyond the codebook, and then alike on every back end.
constexpr std::uint32_t kBarredCost = 1U << 30;

/// How many positions the first pass takes on each side of the seam. More would win at most
/// 0.05 dB, and cost time in proportion.
QS_INLINE constexpr int reachOf(int bits) {
  constexpr int kReaches[kMostBits] = {128, 48, 64, 112, 64, 64, 64, 64};
  return kReaches[bits - 1];
}

/// Stands for the seam's survivor in the first pass, which may start anywhere.
constexpr int kAnySurvivor = -1;

QS_INLINE constexpr std::uint32_t startingCost(int survivor, int seam, int bits) {
  return withBranch(seam == kAnySurvivor || seam == survivor ? 0 : kBarredCost, survivor, bits);
}

}  // namespace trellis

class TileSearch {
 public:
  virtual ~TileSearch() = default;

  /// Takes 256 targets for each tile, by position, and writes its ring. Both lie in host memory.
  virtual void search(std::span<const std::int16_t> targets, int bits,
                      std::uint32_t* rings) const = 0;
};

/// Searches tiles on the threads of the caller's task arena.
class HostTileSearch final : public TileSearch {
 public:
  /// Takes all survivors one position further. It may read 16 costs past their end.
  using Advance = void (*)(int bits, int target, const std::uint32_t* costs, std::uint32_t* next,
                           std::uint8_t* branches);

  explicit HostTileSearch(Advance advance) : advance_(advance) {}
  void search(std::span<const std::int16_t> targets, int bits, std::uint32_t* rings) const override;

 private:
  Advance advance_;
};

/// The definition, which takes a tenth of a millisecond for each weight.
const TileSearch& scalarTileSearch();

}  // namespace quantscope
