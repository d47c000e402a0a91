#include "app/cli/packed_tensor.h"

#include <fmt/core.h>

#include <algorithm>

#include "app/cli/progress_bar.h"
#include "app/cli/rounding.h"
#include "app/cli/summary.h"
#include "engine/analysis/alignment.h"
#include "engine/analysis/pages.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

constexpr std::int64_t kPageBytes = std::int64_t{1} << 20;
constexpr std::int64_t kLookBackBytes = 256;
constexpr std::int64_t kPageWeights = std::int64_t{1} << 16;

[[noreturn]] void fail(const PreparedModel& model, const std::string& cause) {
  throw FileError(model.catalogue().synthetic ? "the sample" : model.catalogue().path, cause);
}

std::size_t findTensor(const PreparedModel& model, const std::string& name) {
  if (const std::optional<std::size_t> tensor = model.find(name)) return *tensor;
  const auto similar = std::find_if(
      model.tensors().begin(), model.tensors().end(),
      [&](const TensorInfo& tensor) { return tensor.name.find(name) != std::string::npos; });
  fail(model,
       fmt::format("has no tensor '{}'; {}", name,
                   similar == model.tensors().end() ? "`quantscope-cli info` lists the names"
                                                    : "did you mean '" + similar->name + "'?"));
}

}  // namespace

PackedTensor::PackedTensor(const Options& options, std::optional<Range> blocks)
    : quantizer_(options.device) {
  const Prepared prepared = settingOf(options);
  model_ = prepared.model;
  const std::size_t index = findTensor(*model_, options.tensor);
  const Recipe& recipe = prepared.recipe;
  const Recipe::Rule* rule = recipe.ruleFor(options.tensor);
  const OptionalScheme& scheme = rule ? rule->scheme : recipe.defaultScheme;
  const TensorInfo& stored = model_->tensors()[index];
  const bool asStored =
      (stored.packed || stored.actOrder) && !options.scheme && options.recipe.empty();
  if (!asStored) model_ = alignedFor(model_, scheme);
  const TensorInfo& tensor = model_->tensors()[index];

  if (asStored) {
    result_ = std::make_shared<TensorResult>(
        TensorResult{.tensor = index, .assignment = {.bytes = tensor.storedBytes}});
  } else if (const auto refined = refineIfAsked(options, prepared, quantizer_);
             refined && refined->analysis.results[index]->plain) {
    result_ = refined->analysis.results[index];
  } else {
    result_ = withProgress("Analysing", [&](Task& task) {
      return quantizer_.analyzeTensor(model_, index, scheme, task,
                                      blocks ? Accuracy::Preview : Accuracy::Exact);
    });
  }
  layout_ = exportedLayout(tensor, result_->assignment);
  if (!layout_) {
    fail(*model_, fmt::format("tensor '{}' is kept ({}), so it has no packed bytes", tensor.name,
                              result_->assignment.reason));
  }

  blocks_ = blocks.value_or(Range{0, layout_->blockCount()});
  blocks_.end = std::min(blocks_.end, layout_->blockCount());
  if (blocks && blocks_.empty()) {
    fail(*model_, fmt::format("tensor '{}' has {}, so there is no block {}", tensor.name,
                              formatCount(layout_->blockCount(), "block"), blocks_.begin));
  }
  reportWarnings(*model_, {&result_, 1});
  saveRecipeInUse(options, prepared);
}

std::span<const std::byte> PackedTensor::bytesFrom(int plane, Range range) {
  BytePage& held = pages_[plane];
  if (!held.range.contains(range.begin)) {
    // A number may start earlier in its record, so a page reaches a little way back.
    Range records = layout_->recordsOf(plane, blocks_);
    if (result_->sampled) {  // Each tile of a page is searched, so leave out those between.
      const std::vector<Range> runs = recordsIn(plane);
      const auto run = std::ranges::find_if(
          runs, [&](Range one) { return one.contains(range.begin) && range.end <= one.end; });
      if (run != runs.end()) records = *run;
    }
    const Range page{std::max(range.begin - kLookBackBytes, records.begin),
                     std::min(range.begin + kPageBytes, records.end)};
    Task task;
    held = quantizer_.bytes(*model_, *result_, plane, page, task);
  }
  return std::span(held.bytes)
      .subspan(range.begin - held.range.begin, std::min(range.end, held.range.end) - range.begin);
}

std::vector<Range> PackedTensor::recordsIn(int plane) const {
  if (blocks_.size() == layout_->blockCount()) return {{0, layout_->planes()[plane].bytes}};
  std::vector<Range> records;
  const auto join = [](std::vector<Range>& runs, Range next) {
    if (runs.empty() || next.begin < runs.back().begin || next.begin > runs.back().end) {
      runs.push_back(next);
    }
    runs.back().end = std::max(runs.back().end, next.end);
  };
  for (std::int64_t block = blocks_.begin; block < blocks_.end; ++block) {
    join(records, layout_->recordsOf(plane, {block, block + 1}));
  }
  std::ranges::sort(records, {}, &Range::begin);
  std::vector<Range> runs;
  for (const Range record : records) join(runs, record);
  return runs;
}

const Reading& PackedTensor::readingOf(std::int64_t weight) {
  if (!weights_.range.contains(weight)) {
    const std::int64_t end =
        std::min(weight + kPageWeights, layout_->weightsOf(blocks_.end - 1).end);
    Task task;
    weights_ = quantizer_.readings(*model_, *result_, {weight, end}, task);
  }
  return weights_.readings.at(weight - weights_.range.begin);
}

}  // namespace quantscope::cli
