#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include "engine/analysis/fixed_results.h"
#include "engine/analysis/metrics.h"
#include "engine/analysis/quantizer.h"
#include "engine/analysis/ties.h"

namespace quantscope {
namespace {

/// Adds quantized tensors that come after those in `totals`.
void addQuantized(Totals& totals, std::size_t count, const Statistics& statistics,
                  const Histogram& values, std::size_t maxErrorTensor) {
  if (count == 0) return;
  if (totals.quantizedTensors == 0 || statistics.maxError > totals.statistics.maxError) {
    totals.maxErrorTensor = maxErrorTensor;
  }
  if (totals.quantizedTensors == 0) {
    totals.statistics = statistics;
  } else {
    totals.statistics.merge(statistics);
  }
  totals.values.merge(values);
  totals.quantizedTensors += count;
}

}  // namespace

Totals totalsOf(const PreparedModel& model, std::span<const ResultPointer> results) {
  // Merging the histograms of thousands of tensors on one thread takes longer than a GPU needs to
  // fill them. The reduction's tree is fixed, so the sums do not depend on the threads.
  using Indices = tbb::blocked_range<std::size_t>;
  Totals totals = tbb::parallel_deterministic_reduce(
      Indices(0, results.size(), 128), Totals(),
      [&](const Indices& indices, Totals sum) {
        for (const ResultPointer& result : results.subspan(indices.begin(), indices.size())) {
          if (!result || !result->assignment.scheme) continue;
          if (holderAmong(model, result->tensor, results)) continue;
          addQuantized(sum, 1, result->statistics, result->profile->values, result->tensor);
        }
        return sum;
      },
      [](Totals left, const Totals& right) {
        addQuantized(left, right.quantizedTensors, right.statistics, right.values,
                     right.maxErrorTensor);
        return left;
      });

  totals.originalBytes = model.originalBytes();
  if (const auto& fixed = model.fixed) {
    totals.bytes = fixed->remainder.bytes;
    totals.weights = fixed->remainder.weights;
    totals.unmeasuredTensors = fixed->remainder.weightTensors;
  }
  for (const ResultPointer& result : results) {
    if (!result) continue;
    if (!holderAmong(model, result->tensor, results)) {
      totals.bytes += result->assignment.bytes;
      totals.weights += model.tensors().at(result->tensor).elements();
    }
    if (totals.unmeasuredTensors == 0) addStored(totals, model, *result);
    if (result->assignment.fallbackFrom) ++totals.fallbackTensors;
    if (result->sampled) ++totals.sampledTensors;
    if (!result->warnings.empty()) ++totals.tensorsWithWarnings;
  }
  if (totals.weights > 0) {
    totals.bitsPerWeight =
        8 * static_cast<double>(totals.bytes) / static_cast<double>(totals.weights);
  }
  return totals;
}

}  // namespace quantscope
