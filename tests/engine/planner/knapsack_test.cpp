#include "engine/planner/knapsack.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace quantscope::test {
namespace {

using Groups = std::vector<std::vector<Cost>>;

/// Every combination's cost.
std::vector<Cost> allSums(const Groups& groups) {
  std::vector<Cost> sums(1);
  for (const std::vector<Cost>& group : groups) {
    std::vector<Cost> longer;
    for (const Cost& sum : sums) {
      for (const Cost& option : group) longer.emplace_back(sum) += option;
    }
    sums = std::move(longer);
  }
  return sums;
}

/// Kind 0 has many ties, kind 1 is like real schemes, and in kind 2 all rates are nearly equal.
Groups randomGroups(std::mt19937& random, int kind, std::size_t count, std::size_t mostOptions) {
  const auto upTo = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
  Groups groups(count);
  for (std::vector<Cost>& group : groups) {
    const std::int64_t weights = 1 + upTo(1000);
    const double scale = std::pow(10, static_cast<double>(upTo(600)) / 100 - 3);
    for (std::size_t left = 1 + random() % mostOptions; left > 0; --left) {
      const std::int64_t size = upTo(kind == 2 ? 1000 : 8);
      const auto noise = static_cast<double>(upTo(8));
      if (kind == 0) group.push_back({size, noise});
      if (kind == 1) group.push_back({weights * size, scale * (8 + noise) / std::pow(4, size)});
      if (kind == 2) group.push_back({size, 1010 - static_cast<double>(size) - noise / 8});
    }
  }
  return groups;
}

TEST(Knapsack, EqualsBruteForce) {
  std::mt19937 random(1);
  for (int round = 0; round < 900; ++round) {
    SCOPED_TRACE(round);
    const Groups groups = randomGroups(random, round % 3, 1 + random() % 7, 5);
    const std::vector<Cost> sums = allSums(groups);
    const Knapsack knapsack(groups);
    for (int trial = 0; trial < 6; ++trial) {
      const std::int64_t budget =
          std::max(knapsack.leastBytes(), sums[random() % sums.size()].bytes - trial % 2);
      double best = INFINITY;
      for (const Cost& sum : sums) {
        if (sum.bytes <= budget) best = std::min(best, sum.loss);
      }
      const Knapsack::Solution solution = knapsack.solve(budget);
      Cost picked;
      for (std::size_t i = 0; i < groups.size(); ++i) picked += groups[i].at(solution.picks.at(i));
      ASSERT_EQ(picked.bytes, solution.cost.bytes);
      ASSERT_LE(picked.bytes, budget);
      ASSERT_NEAR(picked.loss, best, 1e-12 * best);
      ASSERT_EQ(picked.loss, solution.cost.loss);
      ASSERT_TRUE(solution.optimal);
    }
  }
}

TEST(Knapsack, TheBoundSplitsTheOptionThatDoesNotFit) {
  // By rate the first group goes first, but then the second, which saves more, has no room.
  const Groups groups = {{{0, 3}, {2, 0}}, {{0, 10}, {10, 0}}};
  const Knapsack::Solution solution = Knapsack(groups).solve(11);
  EXPECT_EQ(solution.picks, (std::vector<std::size_t>{0, 1}));
  EXPECT_EQ(solution.cost.loss, 3);
  EXPECT_EQ(solution.bound, 1);
}

TEST(Knapsack, BudgetsBeyondEitherEndGetThatEnd) {
  const Groups groups = {{{9, 1}, {4, 7}, {4, 6}, {12, 1}}, {{5, 2}}};
  const Knapsack knapsack(groups);
  EXPECT_EQ(knapsack.solve(INT64_MIN).picks, (std::vector<std::size_t>{2, 0}));
  EXPECT_EQ(knapsack.solve(INT64_MAX).picks, (std::vector<std::size_t>{0, 0}));
  EXPECT_EQ(Knapsack(Groups()).solve(5).cost.bytes, 0);
}

TEST(Knapsack, ASearchThatIsCutShortSaysSoAndStillFits) {
  std::mt19937 random(2);
  const Knapsack knapsack(randomGroups(random, 2, 300, 20));
  const std::int64_t budget = knapsack.leastBytes() + 77'777;
  const Knapsack::Solution hasty = knapsack.solve(budget, 3);
  const Knapsack::Solution thorough = knapsack.solve(budget);
  EXPECT_FALSE(hasty.optimal);
  EXPECT_LE(hasty.cost.bytes, budget);
  EXPECT_LE(hasty.bound, thorough.cost.loss);
  EXPECT_LE(thorough.cost.loss, hasty.cost.loss);
}

}  // namespace
}  // namespace quantscope::test
