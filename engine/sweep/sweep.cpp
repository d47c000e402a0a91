#include "engine/sweep/sweep.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/analysis/quantizer.h"
#include "engine/analysis/ties.h"
#include "engine/recipe/default_rule.h"
#include "engine/targets/target.h"

namespace quantscope {
namespace {

/// So much of a model stays on any device while it goes through all the schemes.
constexpr std::int64_t kBatchBytes = std::int64_t{256} << 20;

SweepPoint pointOf(const TensorResult& result) {
  const Assignment& assignment = result.assignment;
  if (!assignment.scheme) return {.bytes = assignment.bytes, .keptBytes = assignment.bytes};
  return {.bytes = assignment.bytes,
          .weights = result.statistics.count,
          .fallbacks = assignment.fallbackFrom ? 1 : 0,
          .weightSquares = result.statistics.weightSquares,
          .errorSquares = result.statistics.errorSquares,
          .maxError = result.statistics.maxError,
          .predictedKl = result.predictedKl};
}

SweepPoint othersKept(const PreparedModel& model, std::span<const std::size_t> tensors) {
  std::int64_t bytes = 0;
  for (std::size_t tensor = 0; tensor < model.tensors().size(); ++tensor) {
    if (!std::ranges::binary_search(tensors, tensor) && !holderUnder(model, tensor, std::nullopt)) {
      bytes += assignInTarget(model, tensor, std::nullopt).bytes;
    }
  }
  return {.bytes = bytes, .keptBytes = bytes};
}

}  // namespace

double SweepPoint::bitsPerWeight() const {
  return weights > 0 ? 8 * static_cast<double>(bytes - keptBytes) / static_cast<double>(weights)
                     : 0;
}

std::optional<double> SweepPoint::sqnrDb() const {
  if (errorSquares <= 0 || weightSquares <= 0) return std::nullopt;
  return 10 * std::log10(weightSquares / errorSquares);
}

void SweepPoint::merge(const SweepPoint& other) {
  bytes += other.bytes;
  keptBytes += other.keptBytes;
  weights += other.weights;
  fallbacks += other.fallbacks;
  weightSquares += other.weightSquares;
  errorSquares += other.errorSquares;
  maxError = std::max(maxError, other.maxError);
  if (other.predictedKl) predictedKl = predictedKl.value_or(0) + *other.predictedKl;
}

const SweepPoint* Sweep::find(const Scheme& scheme, std::optional<std::size_t> tensor) const {
  const auto entry = std::ranges::find(entries, scheme, &Entry::scheme);
  if (entry == entries.end()) return nullptr;
  if (!tensor) return &entry->model;
  const auto place = std::ranges::lower_bound(tensors, *tensor);
  if (place == tensors.end() || *place != *tensor) return nullptr;
  return &entry->tensors.at(place - tensors.begin());
}

std::vector<std::size_t> sweptTensors(const PreparedModel& model, bool all) {
  const Target* target = targetNamed(model.preparation.target);
  all = all || (target != nullptr && target->oneScheme);
  std::vector<std::size_t> tensors;
  for (std::size_t tensor = 0; tensor < model.tensors().size(); ++tensor) {
    const TensorInfo& info = model.tensors()[tensor];
    if (isFloating(info.type) && (all || reasonToKeepByDefault(info).empty())) {
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

Sweep runSweep(Quantizer& quantizer, const ModelPointer& model,
               std::span<const std::size_t> tensors, std::span<const Scheme> schemes, Task& task) {
  const auto bytesOf = [&](std::size_t tensor) {
    return model->tensors().at(tensor).readableBytes();
  };
  for (const std::size_t tensor : tensors) task.expect(bytesOf(tensor) * std::ssize(schemes));

  Sweep sweep{.tensors = {tensors.begin(), tensors.end()}};
  const SweepPoint others = othersKept(*model, tensors);
  std::vector<ModelPointer> models;
  for (const Scheme& scheme : schemes) {
    sweep.entries.push_back({scheme, others});
    models.push_back(alignedFor(models.empty() ? model : models.back(), OptionalScheme(scheme)));
  }
  while (!tensors.empty()) {
    std::size_t count = 0;
    std::int64_t bytes = 0;
    while (count < tensors.size() && bytes < kBatchBytes) bytes += bytesOf(tensors[count++]);
    for (std::size_t i = 0; i < models.size(); ++i) {
      Sweep::Entry& entry = sweep.entries[i];
      Task part = task.part(bytes);
      for (const ResultPointer& result : quantizer.analyzeTensors(
               models[i], tensors.first(count), entry.scheme, part, Accuracy::Preview)) {
        entry.tensors.push_back(pointOf(*result));
        // A tied copy takes no bytes, but the model uses its errors once more.
        const bool isCopy =
            holderUnder(*model, result->tensor, result->assignment.scheme).has_value();
        entry.model.merge(isCopy ? SweepPoint{.predictedKl = result->predictedKl}
                                 : entry.tensors.back());
      }
    }
    tensors = tensors.subspan(count);
  }
  return sweep;
}

double gaussianBoundDb(double bitsPerWeight) { return 20 * std::log10(2.0) * bitsPerWeight; }

}  // namespace quantscope
