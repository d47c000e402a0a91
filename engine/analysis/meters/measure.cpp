#include "engine/analysis/meters/measure.h"

#include <algorithm>

#include "engine/analysis/prepared_model.h"

namespace quantscope {
namespace {

struct Wording {
  Measure measure;
  std::string_view name;
  std::string_view title;
  std::string_view meaning;
};

const Wording& wordingOf(Measure measure) {
  static constexpr Wording kWordings[] = {
      {Measure::Weight, "weight", "weight error",
       "Weight error compares the weights before and after, and counts them all alike."},
      {Measure::Weighted, "weighted", "importance-weighted error",
       "Importance-weighted error counts each weight by the mean square of its input."},
      {Measure::Output, "output", "output error",
       "Output error compares each layer's output on sample inputs, before and after."}};
  return *std::ranges::find(kWordings, measure, &Wording::measure);
}

}  // namespace

bool allows(const PreparedModel& model, Measure measure) {
  if (measure == Measure::Weight) return true;
  const bool needsSamples = measure == Measure::Output;
  // A saved analysis has the errors, but of the calibration only the names of its files.
  if (!model.hasWeights()) {
    const Preparation& files = model.preparation;
    return needsSamples ? !files.activations.empty() : files.hasCalibration();
  }
  return std::ranges::any_of(model.calibrations, [&](const auto& calibration) {
    return calibration && (!needsSamples || calibration->activations);
  });
}

Measure measureOf(const PreparedModel& model) {
  if (allows(model, Measure::Output)) return Measure::Output;
  return allows(model, Measure::Weighted) ? Measure::Weighted : Measure::Weight;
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
  if (measure == Measure::Output) return result.output;
  if (measure == Measure::Weighted) return result.weighted;
  if (result.statistics.count == 0) return std::nullopt;
  return ErrorSums{result.statistics.errorSquares, result.statistics.weightSquares};
}

}  // namespace quantscope
