#include "kernels/families/trellis/tile_search.h"

#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/platform/stop_point.h"

namespace quantscope {
namespace trellis {
namespace {

void advanceByScalars(int bits, int target, const std::uint32_t* costs, std::uint32_t* next,
                      std::uint8_t* branches) {
  const int survivors = survivorsOf(bits);
  for (int survivor = 0; survivor < survivors; ++survivor) {
    std::uint32_t least = ~0U;
    for (int branch = 0; branch < 1 << bits; ++branch) {
      const int miss =
          levelOf(branch * survivors + survivor) * levelUnitOf(bits) - target * targetUnitOf(bits);
      least = std::min(least, costs[survivorBefore(survivor, branch, bits)] + miss * miss);
    }
    branches[survivor] = static_cast<std::uint8_t>(least % (1U << bits));
    next[survivor] = withBranch(least, survivor, bits);
  }
}

class Viterbi {
 public:
  Viterbi(HostTileSearch::Advance advance, int bits) : advance_(advance), bits_(bits) {}

  void search(const std::int16_t* targets, std::uint32_t* ring) {
    const int reach = reachOf(bits_);
    forward(targets, -reach, reach, kAnySurvivor);
    const auto cheapest = std::min_element(costs_.begin(), costs_.begin() + survivors_);
    const int seam = backward(reach, static_cast<int>(cheapest - costs_.begin()));
    forward(targets, 0, kPositions, seam);
    backward(kPositions, seam);
    for (int word = 0; word < wordsOfRing(bits_); ++word) {
      ring[word] = wordOf(codes_.data(), bits_, word);
    }
  }

 private:
  void forward(const std::int16_t* targets, int begin, int end, int seam) {
    for (int i = 0; i < survivors_; ++i) costs_[i] = startingCost(i, seam, bits_);
    for (int position = begin; position < end; ++position) {
      advance_(bits_, targets[(position + kPositions) % kPositions], costs_.data(), next_.data(),
               branchesAt(std::max(position, 0)));
      costs_.swap(next_);
    }
  }

  /// Notes the codes on the way to `survivor`, and gives the survivor at the seam.
  int backward(int end, int survivor) {
    for (int position = end - 1; position >= 0; --position) {
      codes_[position] = static_cast<std::uint8_t>(survivor % (1 << bits_));
      survivor = survivorBefore(survivor, branchesAt(position)[survivor], bits_);
    }
    return survivor;
  }

  std::uint8_t* branchesAt(std::size_t position) { return &branches_[position * survivors_]; }

  HostTileSearch::Advance advance_;
  int bits_;
  int survivors_ = survivorsOf(bits_);
  std::vector<std::uint32_t> costs_ = std::vector<std::uint32_t>(survivors_ + 16);
  std::vector<std::uint32_t> next_ = costs_;
  std::vector<std::uint8_t> branches_ =
      std::vector<std::uint8_t>(std::size_t{kPositions} * survivors_);
  std::array<std::uint8_t, kPositions> codes_{};
};

}  // namespace
}  // namespace trellis

void HostTileSearch::search(std::span<const std::int16_t> targets, int bits,
                            std::uint32_t* rings) const {
  tbb::enumerable_thread_specific<trellis::Viterbi> searches(advance_, bits);
  tbb::parallel_for(std::size_t{0}, targets.size() / trellis::kPositions, [&](std::size_t tile) {
    stopPoint();
    searches.local().search(&targets[tile * trellis::kPositions],
                            rings + tile * trellis::wordsOfRing(bits));
  });
}

const TileSearch& scalarTileSearch() {
  static const HostTileSearch search(trellis::advanceByScalars);
  return search;
}

}  // namespace quantscope
