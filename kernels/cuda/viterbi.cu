#include <algorithm>
#include <mutex>

#include "kernels/cuda/viterbi.h"

// A thread block takes one tile at a time, with the survivors' costs in shared memory. There is no
// table of levels: a dot product sums the hash's bytes and subtracts the target in one instruction.
// Two blocks share a multiprocessor, so that one computes while the other follows its path back.

namespace quantscope::cuda {
namespace {

using namespace trellis;

template <int kBits>
class BlockViterbi {
 public:
  static constexpr int kSurvivors = survivorsOf(kBits);
  static constexpr int kThreads = kBits <= 5 ? 512 : 256;
  static constexpr int kEach = kSurvivors / kThreads;
  static constexpr int kRun = kEach < 4 ? kEach : 4;  ///< Neighbours that one thread takes.
  static constexpr int kWords = kBits <= 3 ? 2 : 1;   ///< For a thread's branches at one position.
  static constexpr int kPerWord = kEach / kWords;
  static constexpr int kBranchWords = kPositions * kWords * kThreads;

  static_assert(kRun <= survivorsOf(2 * kBits), "a run shares its top bits");

  struct Shared {
    std::int16_t targets[kPositions];
    std::uint8_t codes[kPositions];
    unsigned long long cheapest;
    int seam;
  };

  __device__ BlockViterbi(Shared& shared, std::uint32_t* costs, std::uint32_t* branches)
      : shared_(shared), costs_(costs), branches_(branches) {}

  __device__ void search(const std::int16_t* targets, std::uint32_t* ring) {
    if (thread_ < kPositions) shared_.targets[thread_] = targets[thread_];
    int seam = kAnySurvivor;
#pragma unroll 1
    for (int pass = 0; pass < 2; ++pass) {
      const int end = pass == 0 ? reachOf(kBits) : kPositions;
      forward(pass == 0 ? -end : 0, end, seam);
      if (pass == 0) seam = cheapest();
      if (thread_ == 0) shared_.seam = backward(end, seam);
      __syncthreads();
      seam = shared_.seam;
    }
    if (thread_ < wordsOfRing(kBits)) ring[thread_] = wordOf(shared_.codes, kBits, thread_);
  }

 private:
  struct alignas(4 * kRun) Run {
    std::uint32_t costs[kRun];
  };

  __device__ static constexpr int offsetOf(int item) {
    return item / kRun * kThreads * kRun + item % kRun;
  }

  __device__ void forward(int begin, int end, int seam) {
    for (int i = thread_; i < kSurvivors; i += kThreads) costs_[i] = startingCost(i, seam, kBits);
    if (thread_ == 0) shared_.cheapest = ~0ULL;
    __syncthreads();
#pragma unroll 1
    for (int position = begin; position < end; ++position) advance(position);
  }

  __device__ void advance(int position) {
    constexpr std::uint32_t kUnit = levelUnitOf(kBits);
    const std::uint32_t start = 0U - kUnit * shared_.targets[position & (kPositions - 1)];
    const std::uint32_t* before = costs_ + (first_ >> kBits);
    std::uint32_t hash = first_ * kMul1;
    asm volatile("" : "+r"(hash));  // Or every branch's hash would be kept between positions.

    std::uint32_t least[kEach];
#pragma unroll
    for (int branch = 0; branch < 1 << kBits; ++branch) {
#pragma unroll
      for (int item = 0; item < kEach; ++item) {
        const std::uint32_t step = (branch * kSurvivors + offsetOf(item)) * kMul1;
        const std::uint32_t miss = __dp4a(hash + step, kUnit * 0x01010101U, start);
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

    __syncthreads();
#pragma unroll
    for (int item = 0; item < kEach; item += kRun) {
      Run run;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        run.costs[i] = withBranch(least[item + i], first_ + offsetOf(item), kBits);
      }
      *reinterpret_cast<Run*>(costs_ + first_ + offsetOf(item)) = run;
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

  __device__ int backward(int end, unsigned survivor) {
    for (int position = end - 1; position >= 0; --position) {
      shared_.codes[position] = static_cast<std::uint8_t>(survivor % (1 << kBits));
      const int item = survivor / kRun / kThreads * kRun + survivor % kRun;
      const std::uint32_t taken =
          branches_[(position * kWords + item / kPerWord) * kThreads + survivor / kRun % kThreads];
      const int branch = taken >> (32 - (kPerWord - item % kPerWord) * kBits) & ((1 << kBits) - 1);
      survivor = survivorBefore(survivor, branch, kBits);
    }
    return survivor;
  }

  Shared& shared_;
  std::uint32_t* costs_;
  std::uint32_t* branches_;
  const int thread_ = static_cast<int>(threadIdx.x);
  const int first_ = thread_ * kRun;
};

template <int kBits>
__global__ __launch_bounds__(BlockViterbi<kBits>::kThreads,
                             kBits == 1 ? 1 : 2) void searchTiles(const std::int16_t* targets,
                                                                  int tiles, std::uint32_t* rings,
                                                                  std::uint32_t* branches,
                                                                  std::uint32_t* spilledCosts) {
  using Viterbi = BlockViterbi<kBits>;
  __shared__ typename Viterbi::Shared shared;
  extern __shared__ __align__(16) std::uint32_t sharedCosts[];
  const std::int64_t block = blockIdx.x;
  const bool spills = kBits <= 2 && spilledCosts != nullptr;
  Viterbi viterbi(shared, spills ? spilledCosts + block * Viterbi::kSurvivors : sharedCosts,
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
    const std::scoped_lock lock(turn_);
    const std::size_t words = targets.size() * bits / 32;
    auto* sent = targets_.hold<std::int16_t>(targets.size());
    auto* found = rings_.hold<std::uint32_t>(words);
    cudaStream_t stream = stream_.get();
    check(cudaMemcpyAsync(sent, targets.data(), targets.size_bytes(), cudaMemcpyDefault, stream));
    launcher_.launch(sent, std::ssize(targets) / kPositions, bits, found, stream);
    check(cudaMemcpyAsync(rings, found, 4 * words, cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
  }

 private:
  Stream stream_ = makeStream();
  mutable std::mutex turn_;
  mutable ViterbiLauncher launcher_;
  mutable Scratch targets_{allocateOnDevice};
  mutable Scratch rings_{allocateOnDevice};
};

}  // namespace

template <int kBits>
void ViterbiLauncher::launchFor(const std::int16_t* targets, int tiles, std::uint32_t* rings,
                                cudaStream_t stream) {
  using Viterbi = BlockViterbi<kBits>;
  constexpr int kCostBytes = 4 * Viterbi::kSurvivors;
  const bool spills = kCostBytes + static_cast<int>(sizeof(typename Viterbi::Shared)) >
                      attributeOf(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  const int sharedBytes = spills ? 0 : kCostBytes;
  check(cudaFuncSetAttribute(searchTiles<kBits>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             sharedBytes));
  const std::size_t blocks =
      std::min(tiles, (kBits == 1 ? 1 : 2) * attributeOf(cudaDevAttrMultiProcessorCount));
  searchTiles<kBits><<<blocks, Viterbi::kThreads, sharedBytes, stream>>>(
      targets, tiles, rings, branches_.hold<std::uint32_t>(blocks * Viterbi::kBranchWords),
      spills ? costs_.hold<std::uint32_t>(blocks * Viterbi::kSurvivors) : nullptr);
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
