#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace quantscope {

/// What a choice takes, and what it loses. Both add up over a model's tensors.
struct Cost {
  std::int64_t bytes = 0;
  double loss = 0;  ///< Finite.

  Cost& operator+=(const Cost& other) {
    bytes += other.bytes;
    loss += other.loss;
    return *this;
  }
};

/// The multiple-choice knapsack: minimize Σ loss subject to Σ bytes ≤ budget, with one option from
/// each group. See Kellerer, Pferschy and Pisinger, "Knapsack Problems" (2004), chapter 11.
class Knapsack {
 public:
  /// How many partial solutions a search may look at: some milliseconds of work.
  static constexpr std::int64_t kUsualEffort = 600'000;

  struct Solution {
    std::vector<std::size_t> picks;  ///< An option of each group.
    Cost cost;
    double bound = 0;     ///< The loss if options could be split, which no solution is below.
    bool optimal = true;  ///< Whether the search ended within its effort.
  };

  /// No group is empty. Of equal options the first is picked.
  explicit Knapsack(std::span<const std::vector<Cost>> groups);

  std::int64_t leastBytes() const { return leastBytes_; }

  /// Gives the smallest solution if none fits. The same input always gives the same solution.
  Solution solve(std::int64_t budget, std::int64_t effort = kUsualEffort) const;

 private:
  struct Option {
    Cost cost;
    std::size_t given = 0;  ///< Its place in the caller's group.
  };

  /// From one corner of a group's lower convex hull to the next.
  struct Step {
    std::size_t group = 0;
    std::size_t from = 0;
    std::size_t to = 0;
    std::int64_t bytes = 0;
    double rate = 0;  ///< Loss saved for each byte.
  };

  class Search;

  void addSteps(std::size_t group);
  Cost costOf(std::span<const std::size_t> picks) const;

  /// In each, sizes rise and losses fall. The other options can never be best.
  std::vector<std::vector<Option>> groups_;
  std::vector<Step> steps_;  ///< The best rate first.
  std::int64_t leastBytes_ = 0;
};

}  // namespace quantscope
