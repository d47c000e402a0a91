// Times the choice of a mixture from measured errors, from the raw options to the solution.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>

#include "engine/planner/knapsack.h"

namespace quantscope {
namespace {

constexpr int kSchemes = 20;
constexpr int kBudgets = 50;

enum class Kind {
  Layers,     ///< Tensors of a few sizes, whose errors fall by 6 dB for each bit.
  AnySizes,   ///< The same with no two sizes equal, so that no partial solutions merge.
  EqualRates  ///< Each byte saves nearly the same loss anywhere, so that bounds prune nothing.
};

std::vector<std::vector<Cost>> problemOf(Kind kind, std::int64_t tensors) {
  std::mt19937_64 random(1);
  std::lognormal_distribution<double> spread(0, 1);
  std::vector<std::vector<Cost>> groups(tensors);
  for (std::vector<Cost>& group : groups) {
    const auto weights = static_cast<double>(
        kind == Kind::Layers ? (1 + random() % 4) << 22 : (1 << 20) + random() % (1 << 24));
    const double sensitivity = spread(random);
    for (int scheme = 0; scheme < kSchemes; ++scheme) {
      const double bits = 2 + 0.3125 * scheme;
      const double noise = spread(random);
      const double loss = kind == Kind::EqualRates
                              ? weights * (9 - bits) + noise
                              : sensitivity * std::pow(noise, 0.1) / std::pow(4, bits);
      group.push_back({static_cast<std::int64_t>(weights * bits / 8), loss});
    }
  }
  return groups;
}

/// Each iteration has another budget.
void solve(benchmark::State& state, Kind kind) {
  const std::vector<std::vector<Cost>> groups = problemOf(kind, state.range(0));
  const auto least = static_cast<double>(Knapsack(groups).leastBytes());
  std::chrono::duration<double, std::milli> slowest{};
  double widestGap = 0;
  int optimal = 0;
  int step = 0;
  while (state.KeepRunning()) {
    const auto budget = static_cast<std::int64_t>(least * (1 + 2.9 * ++step / kBudgets));
    const auto start = std::chrono::steady_clock::now();
    const Knapsack::Solution solution = Knapsack(groups).solve(budget);
    slowest = std::max<decltype(slowest)>(slowest, std::chrono::steady_clock::now() - start);
    widestGap = std::max(widestGap, 1 - solution.bound / solution.cost.loss);
    optimal += solution.optimal ? 1 : 0;
  }
  state.counters["slowest_ms"] = slowest.count();
  state.counters["widest_gap_ppm"] = 1e6 * widestGap;
  state.counters["proven_percent"] = 100.0 * optimal / kBudgets;
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  using enum quantscope::Kind;
  benchmark::Initialize(&argc, argv);
  for (const auto& [name, kind] :
       {std::pair{"layers", Layers}, {"any-sizes", AnySizes}, {"equal-rates", EqualRates}}) {
    benchmark::RegisterBenchmark(name, quantscope::solve, kind)
        ->Arg(1000)
        ->Arg(20'000)
        ->Iterations(quantscope::kBudgets)
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}
