#include "engine/analysis/meters/calibrated_sums.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quantscope {
namespace {

bool isFinite(const ErrorSums& sums) { return std::isfinite(sums.error + sums.signal); }

}  // namespace

CalibratedSums::CalibratedSums(const Calibration& ofTensor, const std::vector<double>& knownSignals)
    : calibration(&ofTensor),
      weighted(ofTensor.experts),
      divergences(ofTensor.fisher.empty() ? 0 : ofTensor.experts),
      outputErrors(ofTensor.samples.size()),
      outputSignals(knownSignals),
      needsSignals(knownSignals.empty()) {
  outputSignals.resize(outputErrors.size());
}

void CalibratedSums::writeTo(TensorResult& result) const {
  const auto tokens = static_cast<double>(std::max<std::int64_t>(calibration->sampleTokens, 1));
  std::vector<ExpertErrors> experts(weighted.size());
  ErrorSums allWeighted;
  ErrorSums allOutput;
  for (std::size_t i = 0; i < experts.size(); ++i) {
    const double share = calibration->shares[i];
    experts[i].weighted = {weighted[i].error * share, weighted[i].signal * share};
    allWeighted += experts[i].weighted;
    if (!divergences.empty()) experts[i].predictedKl = divergences[i];
    if (outputErrors.empty()) continue;
    experts[i].output = ErrorSums{outputErrors[i] / tokens, outputSignals[i] / tokens};
    allOutput += *experts[i].output;
  }

  const double divergence = std::accumulate(divergences.begin(), divergences.end(), 0.0) *
                            (head ? head->shareThatCounts() : 1);
  if (!isFinite(allWeighted) || !isFinite(allOutput) || !std::isfinite(divergence)) {
    result.warnings.emplace_back(
        "The layer's outputs overflow float32, so it has no weighted error and no output error.");
    return;
  }
  result.weighted = allWeighted;
  if (!outputErrors.empty()) result.output = allOutput;
  if (!divergences.empty()) result.predictedKl = divergence;
  if (experts.size() > 1) result.experts = std::move(experts);
}

}  // namespace quantscope
