#include "kernels/feedback/by_family.h"

#include <algorithm>

#include "kernels/families/lattice/lattice.h"
#include "kernels/feedback/rescaling.h"

namespace quantscope {
namespace {

class SolverByFamily final : public FeedbackSolver {
 public:
  explicit SolverByFamily(std::vector<FamilySolver> solvers) : solvers_(std::move(solvers)) {}

  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    hessian_ = hessian;
    size_ = size;
    damping_ = damping;
    descents_ = descents;
    const auto divides = [&](const FamilySolver& one) { return size % one.span == 0; };
    ready_ = std::ranges::find_if(solvers_, divides)->solver.get();
    return ready_->factor(hessian, size, damping, descents);
  }

  Losses sweep(const CodedWeights& rows) override {
    FeedbackSolver& solver = solverFor(rows, size_);
    return &solver == ready_ || prepare(solver) ? solver.sweep(rows) : Losses();
  }

  CodeCensus read(const CodedWeights& coded, std::int64_t rowLength, FloatType stored,
                  const Readout& readout) override {
    return solverFor(coded, rowLength).read(coded, rowLength, stored, readout);
  }

 private:
  FeedbackSolver& solverFor(const CodedWeights& rows, std::int64_t rowLength) const {
    const Scheme& scheme = rows.fit.scheme;
    if (!takesFeedback(scheme)) throw SchemeError(toString(scheme) + " takes no error feedback");
    const bool lattice = isLattice(scheme);
    const int span =
        lattice ? latticeTypeOf(latticeKindOf(scheme)).span : rescaledSpanOf(rows, rowLength);
    return *std::ranges::find_if(solvers_, [&](const FamilySolver& one) {
              return one.isForLattices == lattice && one.span == span;
            })->solver;
  }

  /// A matrix that was barely positive definite in one order may fail in another.
  bool prepare(FeedbackSolver& solver) {
    ready_ = nullptr;
    for (const float more : {1.0F, 10.0F}) {
      if (!solver.factor(hessian_, size_, {more * damping_.own, more * damping_.mean}, descents_))
        continue;
      ready_ = &solver;
      return true;
    }
    return false;
  }

  std::vector<FamilySolver> solvers_;
  FeedbackSolver* ready_ = nullptr;  ///< The one that holds a factor.
  const float* hessian_ = nullptr;
  std::int64_t size_ = 0;
  Damping damping_;
  int descents_ = 0;
};

}  // namespace

bool takesFeedback(const Scheme& scheme) { return hasCodeMap(scheme) || isLattice(scheme); }

std::unique_ptr<FeedbackSolver> makeSolverByFamily(std::vector<FamilySolver> solvers) {
  return std::make_unique<SolverByFamily>(std::move(solvers));
}

}  // namespace quantscope
