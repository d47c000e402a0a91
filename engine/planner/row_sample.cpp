#include "engine/planner/row_sample.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "engine/inspect/scan.h"
#include "engine/io/memory_source.h"
#include "engine/model/contents.h"
#include "engine/model/load_weights.h"

namespace quantscope {
namespace {

/// A vector is cut into rows of this length.
constexpr std::int64_t kLongestSampledRow = std::int64_t{1} << 16;

std::vector<float> meanOverExperts(const std::vector<float>& values, const Calibration& of) {
  std::vector<float> means(values.empty() ? 0 : of.inputs);
  for (std::size_t i = 0; i < values.size(); ++i) {
    means[i % means.size()] += values[i] / static_cast<float>(of.experts);
  }
  return means;
}

/// Null unless the sample's rows are as long as the inputs.
std::shared_ptr<const Calibration> calibrationOfRows(const Calibration* whole, Matrix rows) {
  if (!whole || whole->inputsFirst || whole->inputs != rows.columns) return nullptr;
  return std::make_shared<Calibration>(
      Calibration{.outputs = rows.rows,
                  .inputs = rows.columns,
                  .importance = meanOverExperts(whole->importance, *whole),
                  .fisher = meanOverExperts(whole->fisher, *whole),
                  .shares = {1}});
}

StoredTensor someRowsOf(const Model& model, std::size_t tensor, std::int64_t weights) {
  const TensorInfo& info = model.tensors()[tensor];
  const std::int64_t columns = std::min(shownMatrix(info).columns, kLongestSampledRow);
  const std::int64_t all = info.elements() / columns;
  const std::int64_t rows = std::clamp<std::int64_t>(weights / columns, 1, all);
  std::vector<float> values;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t first = (2 * row + 1) * all / (2 * rows) * columns;
    const std::vector<float> own = floatsOf(model, tensor, {first, first + columns});
    values.insert(values.end(), own.begin(), own.end());
  }
  return {{.name = std::to_string(tensor), .shape = {rows, columns}}, inMemory(std::move(values))};
}

}  // namespace

RowSample::RowSample(const PreparedModel& model, std::span<const std::size_t> tensors,
                     std::int64_t weights, int threads, Task& task)
    : model_(model), quantizer_({.choice = DeviceChoice::Cpu, .threads = threads}) {
  // A tensor's part of the sample goes with the root of its size, as large ones matter more.
  const auto rootOf = [&](std::size_t tensor) {
    return std::sqrt(model.tensors()[tensor].elements());
  };
  double roots = 0;
  for (const std::size_t tensor : tensors) roots += rootOf(tensor);
  Contents contents;
  ModelContext context;
  for (const std::size_t tensor : tensors) {
    const std::int64_t own = std::llround(static_cast<double>(weights) * rootOf(tensor) / roots);
    const TensorInfo& rows = contents.tensors.emplace_back(someRowsOf(model, tensor, own)).info;
    context.calibrations.push_back(
        calibrationOfRows(model.calibrationOf(tensor), {rows.shape[0], rows.shape[1]}));
    task.advance(0);
  }
  rows_ = withContext(makeModel({}, std::move(contents)), std::move(context));
}

std::vector<TensorResult> RowSample::estimate(std::span<const std::size_t> tensors,
                                              const Scheme& scheme, Task& task) {
  std::vector<std::size_t> own;
  own.reserve(tensors.size());
  for (const std::size_t tensor : tensors)
    own.push_back(rows_->find(std::to_string(tensor)).value());
  std::vector<TensorResult> results;
  for (const ResultPointer& part : quantizer_.analyzeTensors(rows_, own, scheme, task)) {
    const std::size_t tensor = tensors[results.size()];
    const std::int64_t weights = model_.tensors()[tensor].elements();
    const double factor = static_cast<double>(weights) /
                          static_cast<double>(rows_->tensors()[part->tensor].elements());
    TensorResult& whole = results.emplace_back(*part);
    whole.tensor = tensor;
    if (whole.statistics.count > 0) whole.statistics.count = weights;
    whole.statistics.errorSquares *= factor;
    whole.statistics.weightSquares *= factor;
    if (whole.predictedKl) *whole.predictedKl *= factor;
    if (auto& sums = whole.weighted) sums = {sums->error * factor, sums->signal * factor};
  }
  return results;
}

}  // namespace quantscope
