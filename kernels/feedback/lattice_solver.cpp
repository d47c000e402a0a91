#include "kernels/feedback/lattice_solver.h"

#include "kernels/feedback/census.h"
#include "kernels/feedback/cpu_algebra.h"
#include "kernels/feedback/lattice_sweep.h"

namespace quantscope {
namespace {

class CpuLatticeSolver final : public FeedbackSolver {
 public:
  CpuLatticeSolver(std::shared_ptr<CpuAlgebra> algebra, int span, LatticeBatchSweep sweep)
      : algebra_(std::move(algebra)), span_(span), sweepBatch_(sweep) {}

  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    descents_ = descents;
    if (size % kLatticeBlock != 0 || !algebra_->arrange(hessian, size, damping, {&span_, 1}) ||
        !algebra_->factor(span_, descents > 0)) {
      return false;
    }
    feedback_ = spanFactorsOf(algebra_->feedback().costs);
    if (descents > 0) descent_ = spanFactorsOf(algebra_->descent().costs);
    return true;
  }

  Losses sweep(const CodedWeights& rows) override {
    return algebra_->sweepTiles(rows, std::bind_front(&CpuLatticeSolver::sweepTile, this));
  }

  CodeCensus read(const CodedWeights& coded, std::int64_t /*rowLength*/, FloatType stored,
                  const Readout& readout) override {
    const LatticeKind kind = latticeKindOf(coded.fit.scheme);
    const LatticeType type = latticeTypeOf(kind);
    const std::uint16_t* grid = latticeGridOf(kind);
    return takeCensus(coded, type.rowCount(), stored, readout,
                      [&](std::uint32_t i, std::vector<std::int64_t>& codeUse) {
                        int row = 0;
                        const float value = storedLatticeValue(type, grid, coded.planes[0], i, row);
                        if (i % type.rowLength == 0) ++codeUse[row];
                        return value;
                      });
  }

 private:
  Losses sweepTile(const CodedWeights& tile) const {
    const LatticeKind kind = latticeKindOf(tile.fit.scheme);
    const int size = algebra_->size();
    const std::int64_t rows = tile.weights.count / size;
    std::vector<float> feedback(tile.weights.count);
    std::vector<float> changes(rows * kLatticeBatch);
    LatticePass pass{
        .records = tile.planes[0] + tile.first / kLatticeBlock * latticeTypeOf(kind).recordBytes,
        .weights = tile.weights,
        .size = size,
        .columns = algebra_->order().columns.data(),
        .diagonal = algebra_->order().diagonal.data(),
        .feedback = feedback.data(),
        .changes = changes.data()};
    Losses losses;
    for (int round = 0; round <= descents_; ++round) {
      pass.descends = round > 0;
      pass.shares = (pass.descends ? algebra_->descent() : algebra_->feedback()).shares.data();
      pass.spanShares = (pass.descends ? descent_ : feedback_).shares.data();
      pass.groupCosts = (pass.descends ? descent_ : feedback_).costs.data();
      if (pass.descends) {
        algebra_->multiply(errorsOf(kind, pass).data(), pass.shares, {rows, size}, size, 0,
                           pass.feedback);
      }
      for (int begin = size - kLatticeBatch; begin >= 0; begin -= kLatticeBatch) {
        for (std::int64_t row = 0; row < rows; ++row) losses += sweepBatch_(kind, pass, row, begin);
        if (begin == 0) break;
        algebra_->multiply(pass.changes, pass.shares + std::int64_t{begin} * size, {rows, begin},
                           kLatticeBatch, 1, pass.feedback);
      }
    }
    return losses;
  }

  std::vector<float> errorsOf(LatticeKind kind, const LatticePass& pass) const {
    const LatticeType type = latticeTypeOf(kind);
    std::vector<float> errors(pass.weights.count);
    for (std::int64_t first = 0; first < pass.weights.count; first += span_) {
      takeSpanErrors(type, latticeGridOf(kind), pass, first, &errors[first]);
    }
    return errors;
  }

  std::shared_ptr<CpuAlgebra> algebra_;
  int span_;
  LatticeBatchSweep sweepBatch_;
  int descents_ = 0;
  SpanFactors feedback_;
  SpanFactors descent_;
};

}  // namespace

SpanFactors spanFactorsOf(DiagonalBlocks spans) {
  const std::int64_t span = spans.group;
  SpanFactors factors{std::vector<float>(spans.values.size())};
  for (std::int64_t start = 0; start < std::ssize(spans.values); start += span * span) {
    const auto at = [&](std::int64_t i, std::int64_t j) {
      return &spans.values[start + i * span + j];
    };
    for (std::int64_t first = 0, end = kLatticeGroup; first < span;
         first = end, end += kLatticeGroup) {
      DiagonalBlocks pivot{kLatticeGroup};
      for (auto i = first; i < end; ++i)
        pivot.values.insert(pivot.values.end(), at(i, first), at(i, first) + kLatticeGroup);
      factors.costs.insert(factors.costs.end(), pivot.values.begin(), pivot.values.end());
      const std::vector<float> divisors = pivot.divisors();
      for (auto i = end; i < span; ++i) {
        for (int j = 0; j < kLatticeGroup; ++j) {
          const float share = divided(at(i, first), j, kLatticeGroup, divisors.data());
          factors.shares[start + i * span + first + j] = share;
          for (auto k = end; k < span; ++k) *at(i, k) -= share * *at(first + j, k);
        }
      }
    }
  }
  return factors;
}

Losses sweepLatticeBatchPlainly(LatticeKind kind, const LatticePass& pass, std::int64_t row,
                                int begin) {
  return withKind(kind, [&](auto known) {
    return sweepLatticeBatch<known()>(PlainScanner<known()>{latticeGridOf(kind)}, LoneThread(),
                                      pass, row, begin);
  });
}

std::unique_ptr<FeedbackSolver> makeCpuLatticeSolver(std::shared_ptr<CpuAlgebra> algebra, int span,
                                                     LatticeBatchSweep sweep) {
  return std::make_unique<CpuLatticeSolver>(std::move(algebra), span, sweep);
}

}  // namespace quantscope
