#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "kernels/cuda/viterbi.h"
#include "kernels/platform/stop_point.h"

// A thread block takes one tile at a time and a multiprocessor to itself. The survivors' costs lie
// in shared memory, and the levels of all 65,536 branches in the registers, two in each. A branch
// then takes three instructions: one for its miss, a multiply-add and a minimum.

namespace quantscope::cuda {
namespace {

using namespace trellis;

template <int kBits>
class BlockViterbi {
 public:
  static constexpr int kSurvivors = survivorsOf(kBits);
  static constexpr int kThreads = kSurvivors < 512 ? kSurvivors : 512;
  static constexpr int kEach = kSurvivors / kThreads;
  static constexpr int kRun = kEach < 4 ? kEach : 4;  ///< Neighbours that one thread takes.
  static constexpr int kWords = kBits <= 3 ? 2 : 1;   ///< For a thread's branches at one position.
  static constexpr int kPerWord = kEach / kWords;
  static constexpr int kBranchWords = kPositions * kWords * kThreads;

  /// A second set of costs saves a barrier, where there is room for it.
  static constexpr int kCosts = kBits >= 4 ? 2 * kSurvivors : kSurvivors;

  /// At one bit the new costs take the registers that the levels would.
  static constexpr bool kHoldsLevels = kBits > 1;

  static_assert(kRun <= survivorsOf(2 * kBits), "a run shares its top bits");

  struct Shared {
    std::int16_t targets[kPositions];
    std::uint8_t codes[kPositions];
    unsigned long long cheapest;
    int seam;
  };

  __device__ BlockViterbi(Shared& shared, std::uint32_t* costs, std::uint32_t* branches)
      : shared_(shared), costs_(costs), branches_(branches) {
    if constexpr (kHoldsLevels) {
      const auto levelAt = [&](int i) -> std::uint32_t {
        return levelOf(i / kEach * kSurvivors + first_ + offsetOf(i % kEach)) * levelUnitOf(kBits);
      };
#pragma unroll
      for (int i = 0; i < kPairs; ++i) levels_[i] = levelAt(2 * i) | levelAt(2 * i + 1) << 16;
    }
  }

  __device__ void search(const std::int16_t* targets, std::uint32_t* ring) {
    if (thread_ < kPositions) shared_.targets[thread_] = targets[thread_];
    constexpr int kReach = reachOf(kBits);
    static_assert(kReach % 2 == 0);
    int seam = kAnySurvivor;
#pragma unroll 1
    for (int pass = 0; pass < 2; ++pass) {
      const int end = pass == 0 ? kReach : kPositions;
      forward(pass == 0 ? -end : 0, end, seam);
      if (pass == 0) seam = cheapest();
      if (thread_ < 32) seam = backward(end, seam);
      if (thread_ == 0) shared_.seam = seam;
      __syncthreads();
      seam = shared_.seam;
    }
    if (thread_ < wordsOfRing(kBits)) ring[thread_] = wordOf(shared_.codes, kBits, thread_);
  }

 private:
  static constexpr int kPairs = kStates / kThreads / 2;

  struct alignas(4 * kRun) Run {
    std::uint32_t costs[kRun];
  };

  __device__ static constexpr int offsetOf(int item) {
    return item / kRun * kThreads * kRun + item % kRun;
  }

  /// Passes begin and end at even positions.
  __device__ std::uint32_t* costsBefore(int position) const {
    return costs_ + (position & 1) * (kCosts - kSurvivors);
  }

  __device__ void forward(int begin, int end, int seam) {
    for (int i = thread_; i < kSurvivors; i += kThreads) costs_[i] = startingCost(i, seam, kBits);
    if (thread_ == 0) shared_.cheapest = ~0ULL;
    __syncthreads();
#pragma unroll 1
    for (int position = begin; position < end; ++position) advance(position);
  }

  /// The two halves of a register take different pipes.
  __device__ std::uint32_t missOf(int branch, int item, std::uint32_t minusTarget) const {
    if constexpr (kHoldsLevels) {
      const int i = branch * kEach + item;
      return i % 2 == 0 ? __dp2a_lo(levels_[i / 2], 1U, minusTarget)
                        : (levels_[i / 2] >> 16) + minusTarget;
    } else {
      const std::uint32_t hash = hash_ + (branch * kSurvivors + offsetOf(item)) * kMul1;
      return __dp4a(hash, levelUnitOf(kBits) * 0x01010101U, minusTarget);
    }
  }

  __device__ void advance(int position) {
    // Or the compiler would work out each branch's level once, and have no room for them all.
    if constexpr (kHoldsLevels) {
#pragma unroll
      for (std::uint32_t& pair : levels_) asm volatile("" : "+r"(pair));
    } else {
      asm volatile("" : "+r"(hash_));
    }
    const std::uint32_t minusTarget =
        -targetUnitOf(kBits) * shared_.targets[position & (kPositions - 1)];
    const std::uint32_t* before = costsBefore(position) + (first_ >> kBits);

    std::uint32_t least[kEach];
#pragma unroll
    for (int branch = 0; branch < 1 << kBits; ++branch) {
#pragma unroll
      for (int item = 0; item < kEach; ++item) {
        const std::uint32_t miss = missOf(branch, item, minusTarget);
        const std::uint32_t cost =
            before[survivorBefore(offsetOf(item), branch, kBits)] + miss * miss;
        least[item] = branch == 0 ? cost : min(least[item], cost);
      }
    }
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      std::uint32_t taken = 0;
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) {
        taken = __funnelshift_r(taken, least[word * kPerWord + i], kBits);
      }
      if (position >= 0) branches_[(position * kWords + word) * kThreads + thread_] = taken;
    }

    if constexpr (kCosts == kSurvivors) __syncthreads();
#pragma unroll
    for (int item = 0; item < kEach; item += kRun) {
      Run run;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        run.costs[i] = withBranch(least[item + i], first_ + offsetOf(item), kBits);
      }
      *reinterpret_cast<Run*>(costsBefore(position + 1) + first_ + offsetOf(item)) = run;
    }
    __syncthreads();
  }

  /// The first of the survivors that cost least.
  __device__ int cheapest() {
    unsigned long long own = ~0ULL;
    for (int i = thread_; i < kSurvivors; i += kThreads) {
      own = min(own, static_cast<unsigned long long>(costs_[i]) << 32 | static_cast<unsigned>(i));
    }
    for (int step = 16; step > 0; step /= 2) own = min(own, __shfl_xor_sync(~0U, own, step));
    if (thread_ % 32 == 0) atomicMin(&shared_.cheapest, own);
    __syncthreads();
    return static_cast<int>(shared_.cheapest % kStates);
  }

  __device__ int branchInto(int position, unsigned survivor) const {
    const int item = survivor / kRun / kThreads * kRun + survivor % kRun;
    const std::uint32_t taken =
        branches_[(position * kWords + item / kPerWord) * kThreads + survivor / kRun % kThreads];
    return taken >> (32 - (kPerWord - item % kPerWord) * kBits) & ((1 << kBits) - 1);
  }

  /// For one warp. Memory is slow to answer, so each lane also asks what would follow one branch.
  __device__ int backward(int end, unsigned survivor) {
    const auto step = [&](int position, int branch) {
      if (thread_ == 0) shared_.codes[position] = survivor % (1 << kBits);
      survivor = survivorBefore(survivor, branch, kBits);
    };
#pragma unroll 1
    for (int position = end - 1; position > 0; position -= 2) {
      const int branch = branchInto(position, survivor);
      if constexpr (kBits <= 5) {
        const int own =
            branchInto(position - 1, survivorBefore(survivor, thread_ % (1 << kBits), kBits));
        step(position, branch);
        step(position - 1, __shfl_sync(~0U, own, branch));
      } else {
        step(position, branch);
        step(position - 1, branchInto(position - 1, survivor));
      }
    }
    return survivor;
  }

  Shared& shared_;
  std::uint32_t* costs_;
  std::uint32_t* branches_;
  const int thread_ = static_cast<int>(threadIdx.x);
  const int first_ = thread_ * kRun;
  std::uint32_t hash_ = first_ * kMul1;
  std::uint32_t levels_[kPairs];
};

/// Where it `kMaySpill`, the costs lie in `spilledCosts` unless that is null.
template <int kBits, bool kMaySpill>
__global__ __launch_bounds__(BlockViterbi<kBits>::kThreads,
                             1) void searchTiles(const std::int16_t* targets, int tiles,
                                                 std::uint32_t* rings, std::uint32_t* branches,
                                                 std::uint32_t* spilledCosts) {
  using Viterbi = BlockViterbi<kBits>;
  __shared__ typename Viterbi::Shared shared;
  extern __shared__ __align__(16) std::uint32_t sharedCosts[];
  const std::int64_t block = blockIdx.x;
  const bool spills = kMaySpill && spilledCosts != nullptr;
  Viterbi viterbi(shared, spills ? spilledCosts + block * Viterbi::kCosts : sharedCosts,
                  branches + block * Viterbi::kBranchWords);
  for (std::int64_t tile = block; tile < tiles; tile += gridDim.x) {
    viterbi.search(targets + tile * kPositions, rings + tile * wordsOfRing(kBits));
  }
}

int attributeOf(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

class CudaTileSearch final : public TileSearch {
 public:
  void search(std::span<const std::int16_t> targets, int bits,
              std::uint32_t* rings) const override {
    if (targets.empty()) return;
    Lane& lane = lanes_[calls_++ % lanes_.size()];
    const std::scoped_lock lock(lane.turn);
    stopPoint();  // Many threads wait their turn, for half a second in all.
    const std::size_t words = targets.size() * bits / 32;
    auto* sent = lane.targets.hold<std::int16_t>(targets.size());
    auto* found = lane.rings.hold<std::uint32_t>(words);
    cudaStream_t stream = lane.stream.get();
    check(cudaMemcpyAsync(sent, targets.data(), targets.size_bytes(), cudaMemcpyDefault, stream));
    lane.launcher.launch(sent, std::ssize(targets) / kPositions, bits, found, stream);
    check(cudaStreamSynchronize(stream));  // The driver may hold a lock while a copy waits.
    check(cudaMemcpyAsync(rings, found, 4 * words, cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
  }

 private:
  struct Lane {
    std::mutex turn;
    Stream stream = makeStream();
    ViterbiLauncher launcher;
    Scratch targets{allocateOnDevice};
    Scratch rings{allocateOnDevice};
  };

  /// One search starts on the multiprocessors that the other's last tiles leave idle.
  mutable std::array<Lane, 2> lanes_;
  mutable std::atomic<unsigned> calls_ = 0;
};

}  // namespace

template <int kBits>
void ViterbiLauncher::launchFor(const std::int16_t* targets, int tiles, std::uint32_t* rings,
                                cudaStream_t stream) {
  using Viterbi = BlockViterbi<kBits>;
  constexpr int kCostBytes = 4 * Viterbi::kCosts;
  const bool spills = kCostBytes + static_cast<int>(sizeof(typename Viterbi::Shared)) >
                      attributeOf(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  const auto kernel = spills ? searchTiles<kBits, kBits <= 2> : searchTiles < kBits, kBits == 1 > ;
  const int sharedBytes = spills ? 0 : kCostBytes;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes));
  const std::size_t blocks = std::min(tiles, attributeOf(cudaDevAttrMultiProcessorCount));
  kernel<<<blocks, Viterbi::kThreads, sharedBytes, stream>>>(
      targets, tiles, rings, branches_.hold<std::uint32_t>(blocks * Viterbi::kBranchWords),
      spills ? costs_.hold<std::uint32_t>(blocks * Viterbi::kCosts) : nullptr);
  check(cudaGetLastError());
}

void ViterbiLauncher::launch(const std::int16_t* targets, std::int64_t tiles, int bits,
                             std::uint32_t* rings, cudaStream_t stream) {
  using Launcher = ViterbiLauncher;
  constexpr decltype(&Launcher::launchFor<1>) kByBits[] = {
      &Launcher::launchFor<1>, &Launcher::launchFor<2>, &Launcher::launchFor<3>,
      &Launcher::launchFor<4>, &Launcher::launchFor<5>, &Launcher::launchFor<6>,
      &Launcher::launchFor<7>, &Launcher::launchFor<8>};
  (this->*kByBits[bits - 1])(targets, static_cast<int>(tiles), rings, stream);
}

std::unique_ptr<TileSearch> makeCudaTileSearch() { return std::make_unique<CudaTileSearch>(); }

}  // namespace quantscope::cuda
