#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include <utility>

#include "engine/analysis/fixed_results.h"
#include "engine/analysis/metrics.h"
#include "engine/analysis/quantizer.h"
#include "engine/analysis/ties.h"
#include "kernels/statistics/summing.h"

namespace quantscope {
namespace {

/// Adds quantized tensors that come after those in `totals`, but not their histograms.
void addQuantized(Totals& totals, std::size_t count, const Statistics& statistics,
                  std::size_t maxErrorTensor) {
  if (count == 0) return;
  if (totals.quantizedTensors == 0 || statistics.maxError > totals.statistics.maxError) {
    totals.maxErrorTensor = maxErrorTensor;
  }
  mergeSums(totals.statistics, statistics);
  totals.quantizedTensors += count;
}

Totals totalsOfPart(const PreparedModel& model, std::span<const ResultPointer> all,
                    std::span<const ResultPointer> part) {
  const bool isWhole = !model.fixed || model.fixed->remainder.weightTensors == 0;
  Totals totals;
  HistogramSum errors;
  HistogramSum scales;
  HistogramSum values;
  for (const ResultPointer& result : part) {
    if (!result) continue;
    if (isWhole) addStored(totals, model, *result);
    if (result->assignment.fallbackFrom) ++totals.fallbackTensors;
    if (result->sampled) ++totals.sampledTensors;
    if (!result->warnings.empty()) ++totals.tensorsWithWarnings;
    if (holderAmong(model, result->tensor, all)) continue;
    totals.bytes += result->assignment.bytes;
    totals.weights += model.tensors().at(result->tensor).elements();
    if (!result->assignment.scheme) continue;
    addQuantized(totals, 1, result->statistics, result->tensor);
    errors.add(result->statistics.errors);
    scales.add(result->statistics.scales);
    if (result->profile) values.add(result->profile->values);
  }
  totals.statistics.errors = errors.histogram();
  totals.statistics.scales = scales.histogram();
  totals.values = values.histogram();
  return totals;
}

Totals joinedTotals(Totals first, const Totals& second) {
  addQuantized(first, second.quantizedTensors, second.statistics, second.maxErrorTensor);
  first.statistics.errors.merge(second.statistics.errors);
  first.statistics.scales.merge(second.statistics.scales);
  first.values.merge(second.values);
  forEachStored([&](const std::string&, auto member) {
    auto& sum = first.*member;
    if (const auto& part = second.*member) (sum ? *sum : sum.emplace()) += *part;
  });
  first.bytes += second.bytes;
  first.weights += second.weights;
  first.fallbackTensors += second.fallbackTensors;
  first.sampledTensors += second.sampledTensors;
  first.tensorsWithWarnings += second.tensorsWithWarnings;
  return first;
}

}  // namespace

Totals totalsOf(const PreparedModel& model, std::span<const ResultPointer> results) {
  // Adding the histograms of thousands of tensors on one thread takes longer than a GPU needs to
  // fill them. The reduction's tree is fixed, so the sums do not depend on the threads.
  using Indices = tbb::blocked_range<std::size_t>;
  Totals totals = tbb::parallel_deterministic_reduce(
      Indices(0, results.size(), 320), Totals(),
      [&](const Indices& part, Totals before) {
        return joinedTotals(
            std::move(before),
            totalsOfPart(model, results, results.subspan(part.begin(), part.size())));
      },
      joinedTotals);

  totals.originalBytes = model.originalBytes();
  if (const auto& fixed = model.fixed) {
    totals.bytes += fixed->remainder.bytes;
    totals.weights += fixed->remainder.weights;
    totals.unmeasuredTensors = fixed->remainder.weightTensors;
  }
  if (totals.weights > 0) {
    totals.bitsPerWeight =
        8 * static_cast<double>(totals.bytes) / static_cast<double>(totals.weights);
  }
  return totals;
}

}  // namespace quantscope
