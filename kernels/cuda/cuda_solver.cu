#include <algorithm>

#include "kernels/cuda/census.cuh"
#include "kernels/cuda/lattice.h"
#include "kernels/cuda/services.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/feedback/by_family.h"

// A warp takes one row through a batch of columns, with each column's target in the registers of
// one lane. cuBLAS then passes the batch's errors on to all earlier columns.

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kLanes = kWarp;
constexpr int kEach = 4;  ///< The columns of a batch that one lane holds.
constexpr int kBatch = kLanes * kEach;
static_assert(kBatch <= Algebra::kSlack);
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

  for (int step = kLanes / 2; step > 0; step /= 2) {
    losses += {__shfl_down_sync(kAllLanes, losses.before, step),
               __shfl_down_sync(kAllLanes, losses.after, step)};
  }
  if (lane == 0) pass.losses[row] += losses;
}

struct CountingDecoder {
  const CodeMap* map;

  __device__ float operator()(std::uint32_t weight, unsigned* codeUse) const {
    const StoredWeight stored = map->at(weight);
    atomicAdd(codeUse + stored.code, 1);
    return map->decoded(stored);
  }
};

/// For the schemes in which each weight has a code of its own.
class CudaSolver final : public FeedbackSolver {
 public:
  explicit CudaSolver(std::shared_ptr<Algebra> algebra) : algebra_(std::move(algebra)) {}

  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    constexpr int kRuns[] = {1};
    descents_ = descents;
    if (!algebra_->arrange(hessian, size, damping, kRuns) || !algebra_->factor(1, descents > 0))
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
    run(rows, count, pass);
    for (int descent = 0; descent < descents_; ++descent) {
      pass.shares = algebra.descent().shares;
      pass.costs = pass.diagonal;
      pass.descends = true;
      float* errors = algebra.errorMemory.hold<float>(coded.weights.count);
      gatherErrors<<<blocksFor(coded.weights.count), kThreads, 0, algebra.stream()>>>(rows, errors);
      algebra.multiply(errors, pass.shares, {count, rows.size}, rows.size, 0, pass.feedback);
      run(rows, count, pass);
    }
    return algebra.total(pass.losses, count);
  }

  CodeCensus read(const CodedWeights& coded, FloatType stored, float* decoded,
                  float* errors) override {
    return takeCensus<256>(*algebra_, coded, codecOf(coded.fit.scheme).codeCount(), stored, decoded,
                           errors, CountingDecoder{mapOf(coded)});
  }

 private:
  const CodeMap* mapOf(const CodedWeights& coded) {
    const CodeMap map = codeMapOf(coded);
    return algebra_->send<CodeMap>(mapMemory_, {&map, 1});
  }

  void run(const Rows& rows, int count, const Pass& pass) const {
    for (int end = rows.size; end > 0; end -= kBatch) {
      const int begin = std::max(0, end - kBatch);
      sweepBatch<<<blocksFor(std::int64_t{count} * kLanes), kThreads, 0, algebra_->stream()>>>(
          rows, pass, begin, end - begin);
      if (begin == 0) break;
      algebra_->multiply(pass.changes, pass.shares + std::int64_t{begin} * rows.size,
                         {count, begin}, kBatch, 1, pass.feedback);
    }
  }

  std::shared_ptr<Algebra> algebra_;
  int descents_ = 0;
  const float* costs_ = nullptr;
  Scratch costMemory_{allocateOnDevice};
  Scratch mapMemory_{allocateOnDevice};
};

}  // namespace

std::unique_ptr<FeedbackSolver> makeCudaSolver() {
  const auto algebra = std::make_shared<Algebra>();
  std::vector<FamilySolver> solvers;
  solvers.push_back({hasCodeMap, std::make_unique<CudaSolver>(algebra)});
  solvers.push_back({isLatticeWithSpan<16>, makeLatticeSolver(algebra, 16)});
  solvers.push_back({isLatticeWithSpan<32>, makeLatticeSolver(algebra, 32)});
  return makeSolverByFamily(std::move(solvers));
}

}  // namespace quantscope::cuda
