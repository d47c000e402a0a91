#include "engine/compare/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "engine/analysis/meters/head_errors.h"
#include "engine/calibration/calibrate.h"
#include "engine/compare/pairing.h"
#include "engine/compare/tensor_pair.h"
#include "engine/model/stored_values.h"
#include "engine/model/tensor_titles.h"
#include "engine/readers/quantized/bare_codes.h"
#include "engine/text.h"

namespace quantscope {
namespace {

class Comparison final : public FixedResults {
 public:
  explicit Comparison(std::vector<TensorPair> pairs)
      : pairs_(std::move(pairs)), results_(pairs_.size()) {
    for (const TensorPair& pair : pairs_) assignments.push_back(pair.assignment());
  }

  std::vector<ResultPointer> analyze(Task& task, const Quantizer::ResultSink& sink,
                                     const Quantizer::FocusSource& focus) const override {
    const std::lock_guard lock(mutex_);
    std::vector<ResultPointer> known;
    for (std::size_t tensor = 0; tensor < pairs_.size(); ++tensor) {
      if (results_[tensor]) known.push_back(results_[tensor]);
      if (!results_[tensor]) task.expect(pairs_[tensor].original.info.readableBytes());
    }
    if (sink && !known.empty()) sink(known);

    const auto measure = [&](std::size_t tensor) {
      if (tensor >= pairs_.size() || results_[tensor]) return;
      TensorResult result = pairs_[tensor].measure(task);
      result.tensor = tensor;
      results_[tensor] = std::make_shared<const TensorResult>(std::move(result));
      if (sink) sink({&results_[tensor], 1});
    };
    for (std::size_t tensor = 0; tensor < pairs_.size(); ++tensor) {
      if (const auto wanted = focus ? focus() : std::nullopt) measure(*wanted);
      measure(tensor);
    }
    return results_;
  }

  void reconstruct(std::size_t tensor, Range weights, Task& task,
                   const Quantizer::ValueSink& sink) const override {
    constexpr std::int64_t kStep = std::int64_t{1} << 20;
    const TensorPair& pair = pairs_.at(tensor);
    const std::int64_t end = std::min(weights.end, pair.original.info.elements());
    for (std::int64_t first = std::max<std::int64_t>(weights.begin, 0); first < end;
         first += kStep) {
      const Range piece{first, std::min(first + kStep, end)};
      sink(piece, floatsOf(pair.original, piece), floatsOf(pair.other, piece));
      task.advance(piece.size() * bytesOf(pair.original.info.type));
    }
  }

 private:
  std::vector<TensorPair> pairs_;
  mutable std::mutex mutex_;
  mutable std::vector<ResultPointer> results_;  ///< Those that are finished outlast a stop.
};

ModelPointer asOpened(const ModelPointer& model) {
  if (model->source) return model->source;
  if (model->fixed) {
    throw FileError(model->catalogue().subject(),
                    "is a saved analysis, which holds no weights to compare");
  }
  return model;
}

/// From here on, planes are the other file's.
void dropPlanes(Contents& originals) {
  for (StoredTensor& tensor : originals.tensors) {
    tensor.info.dequantized |= tensor.info.packed.has_value();
    tensor.info.packed.reset();
    tensor.info.actOrder.reset();
    tensor.info.fusedSet.reset();
  }
}

}  // namespace

ModelPointer compareModels(const ModelPointer& original, const ModelPointer& other,
                           const Preparation& calibration, Task& task) {
  const ModelPointer ours = asOpened(original);
  const ModelPointer theirs = asOpened(other);
  requireCountable(ours->catalogue());
  Pairing pairing = pairTensors(ours, theirs, task);
  if (pairing.others.empty()) {
    const std::vector<Unmatched>& left = pairing.unmatched;
    const std::string example =
        left.empty() ? "" : fmt::format(" ({}: {})", inQuotes(left[0].name), left[0].reason);
    throw FileError(theirs->catalogue().subject(),
                    fmt::format("has no tensor in common with {}{}; is it made from another model?",
                                ours->catalogue().subject().string(), example));
  }

  const Catalogue& opened = ours->catalogue();
  Catalogue heading{.path = opened.path,
                    .title = theirs->catalogue().title + " against " + opened.title,
                    .synthetic = opened.synthetic,
                    .notices = std::move(pairing.notices)};
  for (const Catalogue* side : {&opened, &theirs->catalogue()}) {
    for (const std::string& notice : side->notices) {
      heading.notices.push_back(fmt::format("{}: {}", side->title, notice));
    }
  }
  if (const auto count = static_cast<std::int64_t>(pairing.remainder.weightTensors); count > 0) {
    heading.notices.push_back(
        fmt::format("there is no overall error, since {} of {} could not be measured; the sizes "
                    "count every tensor",
                    formatCount(count, "weight tensor"), theirs->catalogue().title));
  }
  dropPlanes(pairing.originals);
  const auto originals = makeModel({.path = opened.path}, std::move(pairing.originals));
  ModelContext context{
      .source = ours, .preparation = calibration, .notices = originals->catalogue().notices};
  context.preparation.target.clear();
  context.calibrations =
      calibrate(*originals, {calibration.calibration, calibration.imatrix, calibration.activations},
                context.notices, task);
  Contents contents = contentsOf(originals);
  std::ranges::copy(theirs->catalogue().files, std::back_inserter(contents.files));

  std::vector<TensorPair> pairs;
  for (StoredTensor& tensor : contents.tensors) {
    TensorPair& pair =
        pairs.emplace_back(TensorPair{tensor, std::move(pairing.others[pairs.size()])});
    if (calibration.hasCalibration()) pair.calibration = context.calibrations[pairs.size() - 1];
    pair.isHead = givesLogits(*originals, context.calibrations, pairs.size() - 1);
    pair.isConstant = isGraphConstant(ours->catalogue(), tensor.info);
    tensor.planes = pair.planes();
    // A tie counts once only where both files have it.
    if (pair.other.info.tiedTo != tensor.info.tiedTo) tensor.info.tiedTo.clear();
    if (pair.other.info.name != tensor.info.name) tensor.info.exportName = pair.other.info.name;
  }

  const auto comparison = std::make_shared<Comparison>(std::move(pairs));
  comparison->description = fmt::format(
      "{} is compared with its original, {}: {} in both, {} unmatched.", theirs->catalogue().title,
      opened.title, formatCount(std::ssize(contents.tensors), "tensor"),
      formatCount(std::ssize(pairing.unmatched)));
  comparison->device = {"cpu", "CPU", "Files are compared on the CPU."};
  comparison->other = theirs->catalogue().subject();
  comparison->unmatched = std::move(pairing.unmatched);
  comparison->remainder = pairing.remainder;
  context.fixed = comparison;
  return withContext(makeModel(std::move(heading), std::move(contents)), std::move(context));
}

}  // namespace quantscope
