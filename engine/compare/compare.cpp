#include "engine/compare/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "engine/analysis/alignment.h"
#include "engine/compare/pairing.h"
#include "engine/compare/tensor_pair.h"
#include "engine/io/text.h"
#include "engine/model/stored_values.h"
#include "engine/readers/quantized/bare_codes.h"
#include "engine/targets/prepare.h"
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

std::filesystem::path pathOrTitleOf(const Model& model) {
  const Catalogue& catalogue = model.catalogue();
  return catalogue.path.empty() ? std::filesystem::path(catalogue.title) : catalogue.path;
}

std::shared_ptr<const Model> asOpened(const std::shared_ptr<const Model>& model) {
  const Catalogue& catalogue = model->catalogue();
  if (catalogue.source) return catalogue.source;
  if (catalogue.fixed) {
    throw FileError(pathOrTitleOf(*model),
                    "is a saved analysis, which holds no weights to compare");
  }
  return model;
}

[[noreturn]] void refuseStrangers(const Model& original, const Model& other,
                                  const std::vector<Unmatched>& unmatched) {
  std::string example;
  if (!unmatched.empty()) {
    example = fmt::format(" ({}: {})", inQuotes(unmatched.front().name), unmatched.front().reason);
  }
  throw FileError(pathOrTitleOf(other),
                  fmt::format("has no tensor in common with {}{}; is it made from another model?",
                              pathOrTitleOf(original).string(), example));
}

/// The paired tensors of the original, with their calibration.
Contents calibrated(Catalogue& heading, Contents originals, Task& task) {
  for (StoredTensor& tensor : originals.tensors) {
    // From here on, planes are the other file's.
    tensor.info.dequantized |= tensor.info.packed.has_value();
    tensor.info.packed.reset();
    tensor.info.fusedSet.reset();
  }
  const auto plain =
      makeModel({.path = heading.path, .title = heading.title}, std::move(originals));
  const auto model = prepare(plain, heading.preparation, task);
  std::ranges::copy(model->catalogue().notices, std::back_inserter(heading.notices));
  return contentsOf(unaligned(model));  // They have the order of the other file.
}

}  // namespace

std::shared_ptr<const Model> compareModels(const std::shared_ptr<const Model>& original,
                                           const std::shared_ptr<const Model>& other,
                                           const Preparation& calibration, Task& task) {
  const std::shared_ptr<const Model> ours = asOpened(original);
  const std::shared_ptr<const Model> theirs = asOpened(other);
  requireCountable(ours->catalogue());
  Pairing pairing = pairTensors(ours, theirs, task);
  if (pairing.others.empty()) refuseStrangers(*ours, *theirs, pairing.unmatched);

  const Catalogue& opened = ours->catalogue();
  Catalogue heading{.path = opened.path,
                    .title = theirs->catalogue().title + " against " + opened.title,
                    .synthetic = opened.synthetic,
                    .source = ours,
                    .preparation = calibration,
                    .notices = std::move(pairing.notices)};
  heading.preparation.target.clear();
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
  Contents contents = calibrated(heading, std::move(pairing.originals), task);
  std::ranges::copy(theirs->catalogue().files, std::back_inserter(contents.files));

  std::vector<TensorPair> pairs;
  for (StoredTensor& tensor : contents.tensors) {
    const TensorPair& pair =
        pairs.emplace_back(TensorPair{tensor, std::move(pairing.others[pairs.size()])});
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
  comparison->other = pathOrTitleOf(*theirs);
  comparison->unmatched = std::move(pairing.unmatched);
  comparison->remainder = pairing.remainder;
  heading.fixed = comparison;
  heading.originalBytes = ours->originalBytes();
  return makeModel(std::move(heading), std::move(contents));
}

}  // namespace quantscope
