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

using ResultRange = tbb::blocked_range<std::size_t>;

constexpr std::size_t kResultsInPart = 320;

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

/// Each histogram lies on a page of its own, where no processor would look ahead.
void prefetchBins(const Histogram& histogram) {
  constexpr std::size_t kBinsInLine = 64 / sizeof(Histogram::Bin);
  for (std::size_t i = 0; i < histogram.bins().size(); i += kBinsInLine) {
    __builtin_prefetch(&histogram.bins()[i]);
  }
}

/// All but the `values`, whose parts it notes in `counted`.
Totals totalsOfPart(const PreparedModel& model, std::span<const ResultPointer> results,
                    ResultRange part, std::span<const Profile*> counted) {
  const bool isWhole = !model.fixed || model.fixed->remainder.weightTensors == 0;
  Totals totals;
  HistogramSum errors;
  HistogramSum scales;
  for (std::size_t i = part.begin(); i < part.end(); ++i) {
    if (i + 1 < part.end() && results[i + 1]) {
      prefetchBins(results[i + 1]->statistics.errors);
      prefetchBins(results[i + 1]->statistics.scales);
    }
    if (!results[i]) continue;
    const TensorResult& result = *results[i];
    if (isWhole) addStored(totals, model, result);
    if (result.assignment.fallbackFrom) ++totals.fallbackTensors;
    if (result.sampled) ++totals.sampledTensors;
    if (!result.warnings.empty()) ++totals.tensorsWithWarnings;
    if (holderAmong(model, result.tensor, results)) continue;
    totals.bytes += result.assignment.bytes;
    totals.weights += model.tensors().at(result.tensor).elements();
    if (!result.assignment.scheme) continue;
    addQuantized(totals, 1, result.statistics, result.tensor);
    errors.add(result.statistics.errors);
    scales.add(result.statistics.scales);
    counted[i] = result.profile.get();
  }
  totals.statistics.errors = errors.histogram();
  totals.statistics.scales = scales.histogram();
  return totals;
}

Totals joinedTotals(Totals first, const Totals& second) {
  addQuantized(first, second.quantizedTensors, second.statistics, second.maxErrorTensor);
  first.statistics.errors.merge(second.statistics.errors);
  first.statistics.scales.merge(second.statistics.scales);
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

Histogram valuesOf(std::span<const Profile* const> profiles) {
  const auto merged = [](Histogram first, const Histogram& second) {
    first.merge(second);
    return first;
  };
  return tbb::parallel_deterministic_reduce(
      ResultRange(0, profiles.size(), kResultsInPart), Histogram(),
      [&](const ResultRange& part, Histogram before) {
        HistogramSum sum;
        for (const Profile* profile : profiles.subspan(part.begin(), part.size())) {
          if (profile) sum.add(profile->values);
        }
        return merged(std::move(before), sum.histogram());
      },
      merged);
}

/// The same, by tensor. It is half of the totals' work, and few changes of setting change it.
Histogram recentValuesOf(const Model& model, std::span<const Profile* const> profiles) {
  struct Sum {
    std::uint64_t model = 0;
    std::vector<bool> tensors;
    Histogram values;
  };
  thread_local Sum recent;
  std::vector<bool> tensors(profiles.begin(), profiles.end());
  if (recent.model != model.id() || recent.tensors != tensors) {
    recent = {model.id(), std::move(tensors), valuesOf(profiles)};
  }
  return recent.values;
}

}  // namespace

Totals totalsOf(const PreparedModel& model, std::span<const ResultPointer> results) {
  // Adding the histograms of thousands of tensors on one thread takes longer than a GPU needs to
  // fill them. The reduction's tree is fixed, so the sums do not depend on the threads.
  std::vector<const Profile*> counted(results.size());
  Totals totals = tbb::parallel_deterministic_reduce(
      ResultRange(0, results.size(), kResultsInPart), Totals(),
      [&](const ResultRange& part, Totals before) {
        return joinedTotals(std::move(before), totalsOfPart(model, results, part, counted));
      },
      joinedTotals);

  const bool isEveryTensor = !model.fixed && results.size() == model.tensors().size();
  totals.values = isEveryTensor ? recentValuesOf(model, counted) : valuesOf(counted);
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
