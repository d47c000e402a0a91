#include "kernels/cuda/census.cuh"
#include "kernels/cuda/lattice.h"
#include "kernels/cuda/lattice_scanner.cuh"
#include "kernels/families/lattice/lattice.h"
#include "kernels/feedback/lattice_sweep.h"

// Eight threads take one row through a batch of columns, each with one candidate for every span.
// cuBLAS then passes the batch's errors on to all earlier columns.

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 64;  ///< Few, so that a tensor's rows reach every multiprocessor.
constexpr int kMostGridRows = 2048;

unsigned blocksFor(std::int64_t threads) {
  return static_cast<unsigned>(ceilDiv(threads, std::int64_t{kThreads}));
}

__device__ std::int64_t threadNumber() { return std::int64_t{blockIdx.x} * kThreads + threadIdx.x; }

/// See LoneThread.
struct RowTeam {
  static constexpr int kSize = kSpanCandidates;

  unsigned lanes;  ///< Those of the warp that have a row. Its teams keep in step.

  __device__ int member() const { return static_cast<int>(threadIdx.x % kSize); }
  __device__ void meet() const { __syncwarp(lanes); }

  __device__ bool hasLeast(float loss) const {
    const std::uint64_t own = std::uint64_t{bitsOf(fabsf(loss))} << 32 | threadIdx.x;
    std::uint64_t least = own;
    for (int apart = kSize / 2; apart > 0; apart /= 2)
      least = min(least, __shfl_xor_sync(lanes, least, apart));
    meet();  // All have read the record that the winner will write.
    return least == own;
  }
};

/// `losses` has an entry for each thread.
template <LatticeKind kKind>
__global__ __launch_bounds__(kThreads) void sweepBatch(const __grid_constant__ LatticePass pass,
                                                       int begin, Losses* losses) {
  const std::int64_t row = threadNumber() / RowTeam::kSize;
  const bool real = row * pass.size < pass.weights.count;
  const RowTeam team{__ballot_sync(~0U, real)};
  if (real)
    losses[threadNumber()] +=
        sweepLatticeBatch<kKind>(UnrolledScanner<kKind>(), team, pass, row, begin);
}

__global__ void gatherErrors(LatticeType type, const std::uint16_t* grid, LatticePass pass,
                             float* errors) {
  const std::int64_t first = threadNumber() * type.span;
  if (first < pass.weights.count) takeSpanErrors(type, grid, pass, first, errors + first);
}

struct CountingDecoder {
  LatticeType type;
  const std::uint16_t* grid;
  const std::byte* records;

  __device__ float operator()(std::uint32_t weight, unsigned* codeUse) const {
    int row = 0;
    const float value = storedLatticeValue(type, grid, records, weight, row);
    if (weight % type.rowLength == 0) atomicAdd(codeUse + row, 1);
    return value;
  }
};

class LatticeSolver final : public FeedbackSolver {
 public:
  LatticeSolver(std::shared_ptr<Algebra> algebra, int span)
      : algebra_(std::move(algebra)), span_(span) {}

  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    descents_ = descents;
    if (size % kLatticeBlock != 0 || !algebra_->arrange(hessian, size, damping, {&span_, 1}) ||
        !algebra_->factor(span_, descents > 0)) {
      return false;
    }
    feedback_.take(*algebra_, algebra_->feedback());
    if (descents > 0) descent_.take(*algebra_, algebra_->descent());
    return true;
  }

  Losses sweep(const CodedWeights& coded) override {
    Algebra& algebra = *algebra_;
    const LatticeKind kind = latticeKindOf(coded.fit.scheme);
    const LatticeType type = latticeTypeOf(kind);
    auto* kernel = withKind(kind, [](auto known) { return &sweepBatch<decltype(known)::value>; });
    const int size = algebra.size();
    const std::int64_t rows = coded.weights.count / size;
    const std::int64_t threads = rows * RowTeam::kSize;
    Losses* losses = algebra.zeros<Losses>(algebra.sumMemory, threads);
    LatticePass pass{.records = coded.planes[0] + coded.first / kLatticeBlock * type.recordBytes,
                     .weights = coded.weights,
                     .size = size,
                     .columns = algebra.columns(),
                     .diagonal = algebra.diagonal(),
                     .feedback = algebra.zeros<float>(algebra.targetMemory, coded.weights.count),
                     .changes = algebra.changeMemory.hold<float>(rows * kLatticeBatch)};
    for (int round = 0; round <= descents_; ++round) {
      pass.descends = round > 0;
      (pass.descends ? descent_ : feedback_).lendTo(pass);
      if (pass.descends) {
        float* errors = algebra.errorMemory.hold<float>(coded.weights.count);
        gatherErrors<<<blocksFor(coded.weights.count / span_), kThreads, 0, algebra.stream()>>>(
            type, sentGrid(kind), pass, errors);
        algebra.multiply(errors, pass.shares, {rows, size}, size, 0, pass.feedback);
      }
      for (int begin = size - kLatticeBatch; begin >= 0; begin -= kLatticeBatch) {
        kernel<<<blocksFor(threads), kThreads, 0, algebra.stream()>>>(pass, begin, losses);
        if (begin == 0) break;
        algebra.multiply(pass.changes, pass.shares + std::int64_t{begin} * size, {rows, begin},
                         kLatticeBatch, 1, pass.feedback);
      }
    }
    return algebra.total(losses, threads);
  }

  CodeCensus read(const CodedWeights& coded, std::int64_t /*rowLength*/, FloatType stored,
                  const Readout& readout) override {
    const LatticeKind kind = latticeKindOf(coded.fit.scheme);
    const CountingDecoder decoder{latticeTypeOf(kind), sentGrid(kind), coded.planes[0]};
    return takeCensus<kMostGridRows>(*algebra_, coded, decoder.type.rowCount(), stored, readout,
                                     decoder);
  }

 private:
  /// A Coupling with its SpanFactors, all on the device.
  class Factors {
   public:
    void take(const Algebra& algebra, const Algebra::Coupling& coupling) {
      const SpanFactors factors = spanFactorsOf(coupling.costs);
      shares_ = coupling.shares;
      spanShares_ = algebra.send<float>(shareMemory_, factors.shares);
      groupCosts_ = algebra.send<float>(costMemory_, factors.costs);
    }

    void lendTo(LatticePass& pass) const {
      pass.shares = shares_;
      pass.spanShares = spanShares_;
      pass.groupCosts = groupCosts_;
    }

   private:
    const float* shares_ = nullptr;
    const float* spanShares_ = nullptr;
    const float* groupCosts_ = nullptr;
    Scratch shareMemory_{allocateOnDevice};
    Scratch costMemory_{allocateOnDevice};
  };

  const std::uint16_t* sentGrid(LatticeKind kind) {
    const auto rows = static_cast<std::size_t>(latticeTypeOf(kind).rowCount());
    return algebra_->send<std::uint16_t>(gridMemory_, {latticeGridOf(kind), rows});
  }

  std::shared_ptr<Algebra> algebra_;
  int span_;
  int descents_ = 0;
  Factors feedback_;
  Factors descent_;
  Scratch gridMemory_{allocateOnDevice};
};

}  // namespace

std::unique_ptr<FeedbackSolver> makeLatticeSolver(std::shared_ptr<Algebra> algebra, int span) {
  return std::make_unique<LatticeSolver>(std::move(algebra), span);
}

}  // namespace quantscope::cuda
