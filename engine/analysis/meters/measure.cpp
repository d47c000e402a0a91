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
       "Output error compares each layer's output on sample inputs, before and after."},
      {Measure::Divergence, "divergence", "predicted KL divergence",
       "Predicted KL is what the errors should add to the model's KL divergence, or to an "
       "embedding model's 1 − cosine, by the gradients of its calibration."}};
  return *std::ranges::find(kWordings, measure, &Wording::measure);
}

}  // namespace

bool allows(const PreparedModel& model, Measure measure) {
  if (measure == Measure::Weight) return true;
  // A saved analysis has the errors, but of the calibration only the names of its files.
  if (!model.hasWeights()) {
    const Preparation& files = model.preparation;
    if (measure == Measure::Divergence) return !files.calibration.empty();
    return measure == Measure::Output ? !files.activations.empty() : files.hasCalibration();
  }
  return std::ranges::any_of(model.calibrations, [&](const auto& calibration) {
    if (!calibration) return false;
    if (measure == Measure::Divergence) return !calibration->fisher.empty();
    return measure != Measure::Output || calibration->activations;
  });
}

Measure measureOf(const PreparedModel& model) {
  if (allows(model, Measure::Divergence)) return Measure::Divergence;
  if (allows(model, Measure::Output)) return Measure::Output;
  return allows(model, Measure::Weighted) ? Measure::Weighted : Measure::Weight;
}

Measure measureOf(const Totals& totals) {
  if (totals.predictedKl) return Measure::Divergence;
  if (totals.output) return Measure::Output;
  return totals.weighted ? Measure::Weighted : Measure::Weight;
}

std::string_view toString(Measure measure) { return wordingOf(measure).name; }

std::string_view titleOf(Measure measure) { return wordingOf(measure).title; }

std::string describe(Measure measure) {
  return std::string(wordingOf(measure).meaning) +
         (measure == Measure::Divergence ? " It is an estimate, and too low where errors are "
                                           "large; running the model gives the real figure."
                                         : " It is only a proxy for the quality of the model.");
}

std::optional<ErrorSums> errorBy(Measure measure, const TensorResult& result) {
  if (measure == Measure::Divergence) {
    return result.predictedKl ? std::optional(ErrorSums{*result.predictedKl, 1}) : std::nullopt;
  }
  if (measure == Measure::Output) return result.output;
  if (measure == Measure::Weighted) return result.weighted;
  if (result.statistics.count == 0) return std::nullopt;
  return ErrorSums{result.statistics.errorSquares, result.statistics.weightSquares};
}

}  // namespace quantscope
