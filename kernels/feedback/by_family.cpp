#include "kernels/feedback/by_family.h"

#include <algorithm>

#include "kernels/families/lattice/lattice.h"
#include "kernels/feedback/code_map.h"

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
    ready_ = solvers_.front().solver.get();
    return ready_->factor(hessian, size, damping, descents);
  }

  Losses sweep(const CodedWeights& rows) override {
    FeedbackSolver& solver = solverFor(rows.fit.scheme);
    return &solver == ready_ || prepare(solver) ? solver.sweep(rows) : Losses();
  }

  CodeCensus read(const CodedWeights& coded, FloatType stored, float* decoded,
                  float* errors) override {
    return solverFor(coded.fit.scheme).read(coded, stored, decoded, errors);
  }

 private:
  FeedbackSolver& solverFor(const Scheme& scheme) const {
    const auto found =
        std::ranges::find_if(solvers_, [&](const FamilySolver& one) { return one.takes(scheme); });
    if (found == solvers_.end()) throw SchemeError(toString(scheme) + " takes no error feedback");
    return *found->solver;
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
