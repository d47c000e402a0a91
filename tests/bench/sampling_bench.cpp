// Compares the plans that a large model gets, for which most searches are inferred from a sample,
// with those for which all are measured. It infers in a model of any size.
//
//   sampling-bench MODEL TARGET [CALIBRATION]      (TARGET may be "")

#include <fmt/core.h>

#include "engine/planner/planner.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

void compare(const ModelPointer& model) {
  Quantizer quantizer({.storesSearches = false});
  Task task;
  const auto plannerFrom = [&](const char* title, std::int64_t inferringFrom) {
    std::optional<Planner> planner;
    const double seconds = secondsFor([&] {
      planner.emplace(quantizer, model, Constraints{.budget = Budget{4.5}}, task,
                      Planner::Presets::Skip, FeedbackShares(),
                      Measuring{.inferringFrom = inferringFrom});
    });
    fmt::print("{}: {:.2f} s\n", title, seconds);
    return std::move(*planner);
  };
  const Planner inferred = plannerFrom("inferring", 0);
  const Planner measured = plannerFrom("measuring the rest", INT64_MAX);

  for (const double bits : {3.5, 4.0, 4.25, 4.5, 4.75, 5.0, 5.5, 6.0, 7.0}) {
    const Plan plan = inferred.plan({bits});
    const double loss = measured.lossOf(quantizer.analyze(model, plan.recipe, task));
    fmt::print("{:.2f} bits: the loss is {:+.3f}% of the best plan's, and stated within {:+.3f}%\n",
               bits, 100 * (loss / measured.plan({bits}).cost.loss - 1),
               100 * (plan.cost.loss / loss - 1));
  }
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) try {
  using namespace quantscope;
  if (argc != 3 && argc != 4) throw std::runtime_error("usage: MODEL TARGET [CALIBRATION]");
  Task task;
  const Preparation preparation{.target = argv[2], .calibration = argc > 3 ? argv[3] : ""};
  compare(prepare(openModel(argv[1]), preparation, task));
} catch (const std::exception& error) {
  std::fprintf(stderr, "sampling-bench: %s\n", error.what());
  return 1;
}
