#include "engine/analysis/meters/measure.h"

#include <algorithm>

#include "engine/analysis/prepared_model.h"

namespace quantscope {
namespace {

struct Wording {
  std::string_view name;
  std::string_view title;
  std::string_view meaning;
};

const Wording& wordingOf(Measure measure) {
  static constexpr Wording kWordings[] = {
      {"weight", "weight error",
       "Weight error compares the weights before and after, and counts them all alike."},
      {"weighted", "importance-weighted error",
       "Importance-weighted error counts each weight by the mean square of its input."},
      {"output", "output error",
       "Output error compares each layer's output on sample inputs, before and after."}};
  return kWordings[static_cast<int>(measure)];
}

template <class Figures>
std::optional<ErrorSums> pick(Measure measure, const Figures& figures) {
  if (measure == Measure::Output) return figures.output;
  if (measure == Measure::Weighted) return figures.weighted;
  if (figures.statistics.count == 0) return std::nullopt;
  return ErrorSums{figures.statistics.errorSquares, figures.statistics.weightSquares};
}

}  // namespace

Measure measureOf(const PreparedModel& model) {
  // A saved analysis has the errors, but of the calibration only the names of its files.
  if (!model.hasWeights()) {
    if (!model.preparation.activations.empty()) return Measure::Output;
    return model.preparation.imatrix.empty() ? Measure::Weight : Measure::Weighted;
  }
  Measure best = Measure::Weight;
  for (const auto& calibration : model.calibrations) {
    if (!calibration) continue;
    best = std::max(best, calibration->activations ? Measure::Output : Measure::Weighted);
  }
  return best;
}

Measure measureOf(const Totals& totals) {
  if (totals.output) return Measure::Output;
  return totals.weighted ? Measure::Weighted : Measure::Weight;
}

std::string_view toString(Measure measure) { return wordingOf(measure).name; }

std::string_view titleOf(Measure measure) { return wordingOf(measure).title; }

std::string describe(Measure measure) {
  return std::string(wordingOf(measure).meaning) +
         " Like every measure here, it is only a proxy for the quality of the model.";
}

std::optional<ErrorSums> errorBy(Measure measure, const TensorResult& result) {
  return pick(measure, result);
}

std::optional<ErrorSums> errorBy(Measure measure, const Totals& totals) {
  return pick(measure, totals);
}

}  // namespace quantscope
