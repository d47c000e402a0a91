#include "engine/analysis/meters/head_errors.h"

#include <algorithm>
#include <functional>

#include "engine/analysis/pages.h"
#include "engine/architecture/model_spec.h"
#include "engine/calibration/head_inputs.h"
#include "kernels/fit.h"

namespace quantscope {

bool givesLogits(const Model& model, const Calibrations& calibrations, std::size_t tensor) {
  const Calibration* calibration = calibrations.empty() ? nullptr : calibrations[tensor].get();
  if (!calibration || calibration->fisher.empty() || calibration->inputsFirst) return false;
  const LayerRole role = specOf(model.catalogue()).of(model.tensors()[tensor].name).place.role;
  if (role == LayerRole::Head) return calibration->experts == 1;
  // An embedding that is only looked up has an even importance.
  const std::vector<float>& importance = calibration->importance;
  return role == LayerRole::Embedding &&
         std::ranges::adjacent_find(importance, std::not_equal_to()) != importance.end() &&
         headOf(model, calibrations) == tensor;
}

HeadErrors::HeadErrors(const Calibration& calibration)
    : calibration_(&calibration), sums_(calibration.inputs), squares_(calibration.inputs) {
  constexpr std::int64_t kRuns = 8;
  constexpr std::int64_t kRowsInARun = 64;
  for (std::int64_t run = 0; run < kRuns; ++run) {
    const std::int64_t first = calibration.outputs * run / kRuns;
    const std::int64_t end = std::min(first + kRowsInARun, calibration.outputs * (run + 1) / kRuns);
    sample_.push_back({first * calibration.inputs, end * calibration.inputs});
    rows_ += end - first;
  }
}

void HeadErrors::add(Backend& backend, std::int64_t firstWeight, const Weights& originals,
                     const float* decoded) {
  for (const Range& run : sample_) {
    const Range part = intersection(run, {firstWeight, firstWeight + originals.count});
    if (part.empty()) continue;
    const std::int64_t skipped = part.begin - firstWeight;
    const std::vector<float> before = fetchFloats(backend, originals.slice(skipped, part.size()));
    const std::vector<float> after =
        fetchFloats(backend, {decoded + skipped, FloatType::F32, part.size()});
    std::size_t column = part.begin % calibration_->inputs;
    for (std::size_t i = 0; i < before.size(); ++i) {
      const double error = static_cast<double>(before[i]) - after[i];
      sums_[column] += error;
      squares_[column] += error * error;
      if (++column == sums_.size()) column = 0;
    }
  }
}

double HeadErrors::shareThatCounts() const {
  double all = 0;
  double shared = 0;
  for (std::size_t j = 0; j < sums_.size(); ++j) {
    all += calibration_->fisher[j] * squares_[j];
    shared += calibration_->fisher[j] * sums_[j] * sums_[j] / static_cast<double>(rows_);
  }
  // A single output is compared with zero, and not with its neighbours.
  return all > 0 && rows_ > 1 ? std::max(0.0, 1 - shared / all) : 1;
}

}  // namespace quantscope
