#pragma once

#include <cstdint>

namespace quantscope {

/// The seconds that each step of a publication takes, within a factor of two or so. The rates are
/// those of docs/performance.md, for a dense language model.
class ExpectedTime {
 public:
  ExpectedTime(std::int64_t weights, bool onGpu, int threads);

  double starting() const;
  double calibrating(std::int64_t tokens, bool writesItsText) const;
  double hessians(std::int64_t tokens) const { return 2 * running(tokens); }
  double running(std::int64_t tokens) const;
  double refining() const;
  double writing() const;

  /// Measuring the planner's candidates.
  double surveying() const { return 8 * writing(); }

 private:
  double weights_;  ///< On a CPU, for each thread.
  bool onGpu_;
};

}  // namespace quantscope
