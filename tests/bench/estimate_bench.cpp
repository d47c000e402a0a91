// Compares the window's first estimate with the exact figures that follow it, and times both. Each
// choice is a preset or a scheme, and follows `q4_0` on a fresh quantizer.
//
//   estimate-bench MODEL [--calibration FILE] CHOICE...

#include <fmt/core.h>

#include <cmath>

#include "engine/analysis/estimator.h"
#include "engine/session/open_model.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/prepare.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

/// In decibels, so that one measure serves every figure.
using Level = std::optional<double> (*)(const Measurements&);

const std::pair<const char*, Level> kLevels[] = {
    {"SQNR", [](const Measurements& of) { return of.statistics.sqnrDb(); }},
    {"predicted KL", [](const Measurements& of) {
       return of.predictedKl ? std::optional(10 * std::log10(*of.predictedKl)) : std::nullopt;
     }}};

void printDifferences(const PreparedModel& model, std::span<const ResultPointer> estimates,
                      std::span<const ResultPointer> exact) {
  for (const auto& [name, levelOf] : kLevels) {
    std::vector<double> distances;
    double sum = 0;
    for (const ResultPointer& estimate : estimates) {
      if (!estimate->sampled || !levelOf(*estimate)) continue;
      const double difference = *levelOf(*estimate) - levelOf(*exact[estimate->tensor]).value();
      distances.push_back(std::abs(difference));
      sum += difference;
    }
    if (distances.empty()) continue;
    std::ranges::sort(distances);
    const double total = levelOf(totalsOfEstimates(model, estimates)).value_or(NAN) -
                         levelOf(totalsOf(model, exact)).value_or(NAN);
    fmt::print(
        "  {}, estimate less exact in dB: total {:+.3f}; of {} layers mean {:+.3f}, half within "
        "{:.3f}, 95% within {:.3f}, all within {:.3f}\n",
        name, total, distances.size(), sum / static_cast<double>(distances.size()),
        medianOf(distances), distances[distances.size() * 95 / 100], distances.back());
  }
}

void compare(const ModelPointer& source, Preparation preparation, const std::string& choice) {
  Task task;
  const bool isPreset = std::isupper(static_cast<unsigned char>(choice.front())) != 0;
  if (isPreset) preparation.target = "gguf";
  const ModelPointer model = prepare(source, preparation, task);
  const Recipe recipe = isPreset ? presetRecipe(choice, *model) : Recipe{parseScheme(choice)};
  Quantizer quantizer({.storesSearches = false});
  quantizer.analyze(model, {parseScheme("q4_0")}, task, {}, {}, Accuracy::Exact, [](auto) {});

  std::vector<ResultPointer> estimates;
  std::vector<ResultPointer> exact;
  std::chrono::duration<double> estimating{};
  const auto start = std::chrono::steady_clock::now();
  const double measuring = secondsFor([&] {
    exact = quantizer.analyze(model, recipe, task, {}, {}, Accuracy::Exact, [&](auto all) {
      estimating = std::chrono::steady_clock::now() - start;
      estimates.assign(all.begin(), all.end());
    });
  });
  fmt::print("{} on {}: {}, exact after {:.1f} ms\n", choice, quantizer.device().name,
             estimates.empty() ? "no estimate"
                               : fmt::format("estimate after {:.1f} ms", 1e3 * estimating.count()),
             1e3 * measuring);
  printDifferences(*model, estimates, exact);
}

void run(std::span<char*> arguments) {
  if (arguments.size() < 2) throw std::runtime_error("usage: MODEL [--calibration FILE] CHOICE...");
  const ModelPointer model = openModel(arguments.front());
  Preparation preparation;
  const bool isCalibrated = arguments.size() > 3 && arguments[1] == std::string("--calibration");
  if (isCalibrated) preparation.calibration = arguments[2];
  for (const char* choice : arguments.subspan(isCalibrated ? 3 : 1)) {
    compare(model, preparation, choice);
  }
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  try {
    quantscope::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "estimate-bench: %s\n", error.what());
    return 1;
  }
  return 0;
}
