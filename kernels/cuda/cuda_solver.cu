#include <algorithm>

#include "kernels/cuda/census.cuh"
#include "kernels/cuda/lattice.h"
#include "kernels/cuda/services.h"
#include "kernels/feedback/by_family.h"
#include "kernels/feedback/rescaling.h"

// A warp takes one row through a batch of columns, with each column's target in the registers of
// one lane. cuBLAS then passes the batch's errors on to all earlier columns. Where it also
// chooses scales, each lane tries one.

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kLanes = kWarp;
constexpr int kEach = 4;  ///< The columns of a batch that one lane holds.
constexpr int kBatch = kLanes * kEach;
static_assert(kBatch <= Algebra::kSlack);
static_assert(kBatch % kLargestGroup == 0 && kLanes == kFanWidth);
constexpr unsigned kAllLanes = ~0U;

unsigned blocksFor(std::int64_t threads) {
  return static_cast<unsigned>(ceilDiv(threads, std::int64_t{kThreads}));
}

__device__ std::int64_t threadNumber() { return std::int64_t{blockIdx.x} * kThreads + threadIdx.x; }

/// Rows of weights, whose columns are taken in the order of `columns`.
struct Rows {
  const CodeMap* map;
  std::uint32_t first;
  Weights weights;
  int size;
  const std::uint32_t* columns;
};

struct Pass {
  const float* shares;  ///< [i][j]: what an error in column i adds to the target of column j.
  const float* costs;
  const float* diagonal;
  bool descends;
  float* feedback;  ///< [rows][size]
  float* changes;   ///< [rows][kBatch]
  Losses* losses;   ///< For each row.
};

__global__ void gatherErrors(Rows rows, float* errors) {
  const auto i = static_cast<std::uint32_t>(threadNumber());
  if (i >= rows.weights.count) return;
  const std::uint32_t place = i - i % rows.size + rows.columns[i % rows.size];
  errors[i] = weightAt(rows.weights.data, rows.weights.type, place) -
              rows.map->decoded(rows.map->at(rows.first + place));
}

__device__ void flipBits(std::byte* byte, std::uint32_t bits) {
  const auto skew = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(byte) % 4);
  atomicXor(reinterpret_cast<unsigned*>(byte - skew), bits << 8 * skew);
}

/// Those of all lanes.
__device__ void addLosses(Losses losses, Losses* sum) {
  for (int step = kLanes / 2; step > 0; step /= 2) {
    losses += {__shfl_down_sync(kAllLanes, losses.before, step),
               __shfl_down_sync(kAllLanes, losses.after, step)};
  }
  if (threadIdx.x % kLanes == 0) *sum += losses;
}

__global__ __launch_bounds__(kThreads) void sweepBatch(Rows rows, Pass pass, int begin, int width) {
  const std::int64_t row = threadNumber() / kLanes;
  if (row * rows.size >= rows.weights.count) return;
  const int lane = static_cast<int>(threadIdx.x) % kLanes;
  const CodeMap& map = *rows.map;
  const Codec codec = map.codec;

  float added[kEach] = {};
  Losses losses;
#pragma unroll
  for (int k = kEach - 1; k >= 0; --k) {
    const int count = min(kLanes, width - k * kLanes);
    if (count <= 0) continue;
    const int j = begin + k * kLanes + min(lane, count - 1);  // Spare lanes repeat the last.
    const auto place = static_cast<std::uint32_t>(row * rows.size + rows.columns[j]);
    const float weight = weightAt(rows.weights.data, rows.weights.type, place);
    const StoredWeight stored = map.at(rows.first + place);
    const float old = map.decoded(stored);
    const float earlier = pass.feedback[row * rows.size + j];

    float target = 0;
    float value = 0;
    std::uint32_t rank = 0;
    for (int owner = count - 1; owner >= 0; --owner) {
      // All lanes round the owner's target, so that they read one entry of a codebook.
      const float own = weight + (earlier + added[k]);
      const Coded coded =
          codeOf(codec, map.book, __shfl_sync(kAllLanes, stored.normalize(own), owner));
      if (lane == owner) {
        target = own;
        value = stored.decode(coded.level);
        rank = coded.rank;
      }
      const float change = __shfl_sync(kAllLanes, (pass.descends ? old : weight) - value, owner);
      const float* shares =
          pass.shares + std::int64_t{begin + k * kLanes + owner} * rows.size + begin + lane;
#pragma unroll
      for (int m = 0; m <= k; ++m) added[m] = fmaf(change, __ldg(shares + m * kLanes), added[m]);
    }
    if (lane >= count) continue;
    map.change(stored, storedCode(codec, map.book, rank), flipBits);
    pass.changes[row * kBatch + k * kLanes + lane] = (pass.descends ? old : weight) - value;
    losses += lossesOf(weight, target, old, value, pass.diagonal[j], pass.costs[j], pass.descends);
  }

  addLosses(losses, pass.losses + row);
}

/// As searchGroup. All lanes get the best scale, and one of them its loss.
template <int kSpan, Coding kCoding>
__device__ GroupScale searchInLanes(const CodeMap& map, const Codebook& book,
                                    const StoredWeight& stored, const ScaledGroup& group,
                                    float* errors, double& loss) {
  const int lane = static_cast<int>(threadIdx.x) % kLanes;
  const auto extent = GroupExtent::of<kSpan>(group);
  const ScaleFan fan(map, stored, extent.extrema);
  GroupScale best;
  unsigned least = 0;  // Losses are ordered as their bits are, with NaN last.
#pragma unroll 1
  for (int round = 0; round < kFanRounds; ++round) {
    const GroupScale own = fan.candidate(round, lane, best);
    Trials<kSpan, 1> trial{{own.scale}, {own.offset}};
    trial.template run<kCoding>(map.codec, book, group, 1 / extent.unit);
    unsigned lowest = bitsOf(trial.losses[0]);
    for (int step = kLanes / 2; step > 0; step /= 2)
      lowest = min(lowest, __shfl_xor_sync(kAllLanes, lowest, step));
    if (round > 0 && lowest >= least) continue;
    least = lowest;
    const int winner =
        __ffs(static_cast<int>(__ballot_sync(kAllLanes, bitsOf(trial.losses[0]) == least))) - 1;
    const auto won = [winner](auto value) { return __shfl_sync(kAllLanes, value, winner); };
    best = {won(own.scale), won(own.offset), won(own.scaleBits), won(own.offsetBits)};
    if (lane == winner) {
#pragma unroll
      for (int j = 0; j < kSpan; ++j) errors[j] = trial.errors[j][0];
    }
    __syncwarp();
  }
  if (lane == 0) loss += extent.lossOf(floatOf(least));
  return best;
}

template <int kSpan, Coding kCoding>
__global__ __launch_bounds__(kThreads) void rescaleBatch(Rows rows, Pass pass, int begin,
                                                         int width) {
  struct alignas(16) Row {
    float weights[kBatch];
    float targets[kBatch];
    float errors[kSpan];
  };
  __shared__ Row sharedRows[kThreads / kLanes];
  __shared__ __align__(16) float sharesWithin[kSpan * kSpan];
  __shared__ __align__(16) float costs[kSpan];
  __shared__ float bookWords[sizeof(Codebook) / sizeof(float)];

  const std::int64_t row = threadNumber() / kLanes;
  const bool isSpare = row * rows.size >= rows.weights.count;  // Such a warp only helps to load.
  const int thread = static_cast<int>(threadIdx.x);
  const int lane = thread % kLanes;
  const CodeMap& map = *rows.map;
  Row& own = sharedRows[thread / kLanes];
  const auto placeOf = [&](int j) {
    return static_cast<std::uint32_t>(row * rows.size + rows.columns[begin + j]);
  };
  const auto sharesOf = [&](int j) {
    return pass.shares + std::int64_t{begin + j} * rows.size + begin;
  };
  if (threadIdx.x < sizeof(Codebook) / sizeof(float))
    bookWords[thread] = reinterpret_cast<const float*>(&map.book)[thread];
  for (int j = lane; j < width && !isSpare; j += kLanes) {
    own.weights[j] = weightAt(rows.weights.data, rows.weights.type, placeOf(j));
    own.targets[j] = own.weights[j] + pass.feedback[row * rows.size + begin + j];
  }

  Losses losses;
  for (int first = width - kSpan; first >= 0; first -= kSpan) {
    __syncthreads();
    for (int i = thread; i < kSpan * kSpan; i += kThreads)
      sharesWithin[i] = __ldg(sharesOf(first + i % kSpan) + first + i / kSpan);
    if (thread < kSpan) costs[thread] = pass.costs[begin + first + thread];
    __syncthreads();
    if (isSpare) continue;

    const StoredWeight member = map.at(rows.first + placeOf(first));
    const GroupScale chosen = searchInLanes<kSpan, kCoding>(
        map, *reinterpret_cast<const Codebook*>(bookWords), member,
        {own.weights + first, own.targets + first, sharesWithin, costs}, own.errors, losses.after);
    for (int j = first + lane; j < first + kSpan; j += kLanes) {
      const float error = pass.changes[row * kBatch + j] = own.errors[j - first];
      losses.before += pass.diagonal[begin + j] * recode(map, map.at(rows.first + placeOf(j)),
                                                         chosen, own.weights[j], error, flipBits);
    }
    __syncwarp();
    if (lane == 0) ScaleStore(map, member).write(chosen, flipBits);
    for (int j = lane; j < first; j += kLanes) {
      float target = own.targets[j];
      for (int i = 0; i < kSpan; ++i)
        target = fmaf(own.errors[i], __ldg(sharesOf(first + i) + j), target);
      own.targets[j] = target;
    }
  }
  if (!isSpare) addLosses(losses, pass.losses + row);
}

struct CountingDecoder {
  const CodeMap* map;
  std::int64_t first;
  int span;
  float* scales;

  __device__ float operator()(std::uint32_t weight, unsigned* codeUse) const {
    const StoredWeight stored = map->at(weight);
    atomicAdd(codeUse + stored.code, 1);
    readScale(stored, weight - first, span, scales);
    return map->decoded(stored);
  }
};

/// For the schemes in which each weight has a code of its own.
class CudaSolver final : public FeedbackSolver {
 public:
  CudaSolver(std::shared_ptr<Algebra> algebra, int span)
      : algebra_(std::move(algebra)), span_(span) {}

  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    const int runs[] = {span_, 1};
    descents_ = descents;
    if (!algebra_->arrange(hessian, size, damping, runs) || !algebra_->factor(1, descents > 0))
      return false;
    costs_ = algebra_->send<float>(costMemory_, algebra_->feedback().costs.values);
    return true;
  }

  Losses sweep(const CodedWeights& coded) override {
    Algebra& algebra = *algebra_;
    const Rows rows{mapOf(coded), static_cast<std::uint32_t>(coded.first), coded.weights,
                    algebra.size(), algebra.columns()};
    const auto count = static_cast<int>(coded.weights.count / rows.size);
    Pass pass{algebra.feedback().shares,
              costs_,
              algebra.diagonal(),
              false,
              algebra.zeros<float>(algebra.targetMemory, coded.weights.count),
              algebra.changeMemory.hold<float>(std::size_t{kBatch} * count),
              algebra.zeros<Losses>(algebra.sumMemory, count)};
    run(span_ > 1 ? rescalerOf(codecOf(coded.fit.scheme).coding) : sweepBatch, rows, count, pass);
    for (int descent = 0; descent < descents_; ++descent) {
      pass.shares = algebra.descent().shares;
      pass.costs = pass.diagonal;
      pass.descends = true;
      float* errors = algebra.errorMemory.hold<float>(coded.weights.count);
      gatherErrors<<<blocksFor(coded.weights.count), kThreads, 0, algebra.stream()>>>(rows, errors);
      algebra.multiply(errors, pass.shares, {count, rows.size}, rows.size, 0, pass.feedback);
      run(sweepBatch, rows, count, pass);
    }
    return algebra.total(pass.losses, count);
  }

  CodeCensus read(const CodedWeights& coded, std::int64_t /*rowLength*/, FloatType stored,
                  const Readout& readout) override {
    CodeCensus census =
        takeCensus<256>(*algebra_, coded, codecOf(coded.fit.scheme).codeCount(), stored, readout,
                        CountingDecoder{mapOf(coded), coded.first, span_, readout.scales});
    if (span_ > 1) census.scales = coded.weights.count / span_;
    return census;
  }

 private:
  using Kernel = void (*)(Rows rows, Pass pass, int begin, int width);

  const CodeMap* mapOf(const CodedWeights& coded) {
    const CodeMap map = codeMapOf(coded);
    return algebra_->send<CodeMap>(mapMemory_, {&map, 1});
  }

  Kernel rescalerOf(Coding coding) const {
    return withSpanAndCoding(span_, coding, [](auto span, auto known) -> Kernel {
      return rescaleBatch<decltype(span)::value, decltype(known)::value>;
    });
  }

  void run(Kernel kernel, const Rows& rows, int count, const Pass& pass) const {
    for (int end = rows.size; end > 0; end -= kBatch) {
      const int begin = std::max(0, end - kBatch);
      kernel<<<blocksFor(std::int64_t{count} * kLanes), kThreads, 0, algebra_->stream()>>>(
          rows, pass, begin, end - begin);
      if (begin == 0) break;
      algebra_->multiply(pass.changes, pass.shares + std::int64_t{begin} * rows.size,
                         {count, begin}, kBatch, 1, pass.feedback);
    }
  }

  std::shared_ptr<Algebra> algebra_;
  int span_;  ///< As rescaledSpanOf says.
  int descents_ = 0;
  const float* costs_ = nullptr;
  Scratch costMemory_{allocateOnDevice};
  Scratch mapMemory_{allocateOnDevice};
};

}  // namespace

std::unique_ptr<FeedbackSolver> makeCudaSolver() {
  const auto algebra = std::make_shared<Algebra>();
  std::vector<FamilySolver> solvers;
  for (const int span : {32, 16, kLargestGroup, 1}) {
    solvers.push_back({false, span, std::make_unique<CudaSolver>(algebra, span)});
  }
  for (const int span : {16, 32}) solvers.push_back({true, span, makeLatticeSolver(algebra, span)});
  return makeSolverByFamily(std::move(solvers));
}

}  // namespace quantscope::cuda
