#include "engine/refine/refinement.h"

#include <fmt/core.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/calibration/orientation.h"
#include "engine/io/input_file.h"
#include "engine/refine/refined_store.h"
#include "engine/text.h"
#include "kernels/families/trellis/trellis.h"
#include "kernels/families/zero_points/zero_points.h"

namespace quantscope {
namespace {

/// Part of each key. Raise it with any change that would give other codes.
constexpr std::int64_t kMethodVersion = 4;

ContentKey keyOfStream(std::int64_t size,
                       const std::function<void(std::int64_t, std::span<std::byte>)>& read) {
  constexpr std::int64_t kPiece = std::int64_t{1} << 20;
  ContentKey key{};
  std::vector<std::byte> piece;
  for (std::int64_t at = 0; at < size; at += kPiece) {
    piece.resize(std::min(kPiece, size - at));
    read(at, piece);
    key = keyOfBytes(key, piece);
  }
  return key;
}

/// Takes the tensors of one model from their Hessians to their results.
class ModelRefiner {
 public:
  /// With `onlyStores` it gives no results, and a tensor may come in several schemes.
  ModelRefiner(const ModelPointer& model, std::span<const ResultPointer> rounded, Effort effort,
               Quantizer& quantizer, Task& task, const Quantizer::ResultSink& sink,
               bool onlyStores = false)
      : onlyStores_(onlyStores),
        model_(model),
        quantizer_(quantizer),
        task_(task),
        sink_(sink),
        refiner_(model, quantizer, effort),
        refinement_{{rounded.begin(), rounded.end()}} {
    for (const ResultPointer& result : rounded) {
      if (!isRefinable(*model, *result)) continue;
      open_.emplace(result->tensor, Open{result});
      task.expect(weightsOf(result->tensor));
    }
    findKeys(effort);
  }

  Refinement recall() {
    loadStored();
    return std::move(refinement_);
  }

  Refinement run(Runner& runner) {
    loadStored();
    if (open_.empty()) return std::move(refinement_);
    store_.trim();

    runner.open(model_, quantizer_, uncounted_);
    const std::vector<NetworkTensor> network = runner.tensors();
    nlohmann::json wanted = nlohmann::json::array();
    nlohmann::json orders = nlohmann::json::array();
    for (std::size_t i = 0; i < network.size(); ++i) {
      if (!open_.contains(network[i].prepared)) continue;
      wanted.push_back(i);
      if (const TensorInfo& info = model_->tensors()[network[i].prepared]; hasPermutedInputs(info))
        orders.push_back(nlohmann::json::array({i, inputOrderOf(info)}));
    }
    const std::filesystem::path& calibration = model_->preparation.calibration;
    runner.ask({{"request", "hessians"},
                {"calibration", calibration.string()},
                {"wanted", wanted},
                {"input_orders", orders}},
               {model_, {}, calibration}, quantizer_, uncounted_, [&](const nlohmann::json& reply) {
                 if (reply.contains("matrices")) return apply(reply, runner, network);
                 std::vector<std::size_t> layer;
                 for (const std::size_t i : reply.at("finished"))
                   layer.push_back(network.at(i).prepared);
                 finish(layer);
               });
    finish(openTensors());
    publishSaved();
    return std::move(refinement_);
  }

 private:
  struct Open {
    ResultPointer rounded;
    ContentKey key{};
    ResultPointer start;
    RefinedTensor refined;
    std::int64_t experts = 0;  ///< That have had their Hessian.
  };
  using OpenEntry = std::multimap<std::size_t, Open>::iterator;

  std::int64_t weightsOf(std::size_t tensor) const { return model_->tensors()[tensor].elements(); }

  std::vector<std::size_t> openTensors() const {
    std::vector<std::size_t> tensors;
    tensors.reserve(open_.size());
    for (const auto& [tensor, open] : open_) {
      if (tensors.empty() || tensors.back() != tensor) tensors.push_back(tensor);
    }
    return tensors;
  }

  void loadStored() {
    for (auto next = open_.begin(); next != open_.end();) {
      const auto entry = next++;
      Open& open = entry->second;
      const Assignment& assignment = open.rounded->assignment;
      if (auto stored = store_.load(open.key, {assignment.scheme.value(), assignment.matrix})) {
        open.refined = std::move(*stored);
        publish(entry);
      }
    }
  }

  void findKeys(Effort effort) {
    const InputFile file(model_->preparation.calibration);
    const ContentKey calibration =
        keyOfStream(file.size(), std::bind_front(&InputFile::read, &file));
    const std::uint64_t method[] = {kMethodVersion, static_cast<std::uint64_t>(effort),
                                    calibration[0], calibration[1]};
    std::mutex reporting;
    tbb::parallel_for_each(open_, [&](auto& entry) {
      const std::size_t tensor = entry.first;
      const TensorInfo& info = model_->tensors()[tensor];
      ContentKey key =
          keyOfStream(info.readableBytes(), std::bind_front(&Model::read, model_.get(), tensor));
      key = keyOfBytes(keyOfBytes(key, std::as_bytes(std::span(info.name))),
                       std::as_bytes(std::span(method)));
      entry.second.key =
          keyOfResult(key, entry.second.rounded->fit.value(), model_->calibrationOf(tensor), false);
      const std::scoped_lock lock(reporting);
      task_.advance(0);
    });
  }

  /// The matrices of a reply all have its Hessian.
  void apply(const nlohmann::json& reply, const Runner& runner,
             std::span<const NetworkTensor> network) {
    const std::int64_t size = reply.at("size");
    const Runner::Slot slot = runner.slot(4 * size * size);
    const FeedbackOutcome factored = refiner_.factor(
        {reinterpret_cast<const float*>(slot.data), slot.onDevice, size, reply.at("tokens")});
    for (const nlohmann::json& matrix : reply.at("matrices")) {
      const auto [found, end] = open_.equal_range(network[matrix.at(0)].prepared);
      if (found == end) continue;
      const Calibration& calibration = *model_->calibrationOf(found->first);
      const std::int64_t expert = matrix.at(1);
      if (calibration.inputs != size || expert >= calibration.experts) continue;
      // The heads of a part count as experts, but all have the inputs of the whole.
      const bool isPart = !network[matrix.at(0)].parts.empty();
      for (auto each = expert; each < (isPart ? calibration.experts : expert + 1); ++each)
        for (auto entry = found; entry != end; ++entry) sweep(entry->second, each, factored);
    }
  }

  void sweep(Open& open, std::int64_t expert, FeedbackOutcome factored) {
    RefinedTensor& refined = open.refined;
    ++open.experts;
    refined.outcome = std::max(refined.outcome, factored);
    if (factored == FeedbackOutcome::NoFactor) return;
    if (!open.start) {
      open.start = refiner_.startOf(open.rounded, uncounted_);
      refined.planes = refiner_.planesOf(*open.start, uncounted_);
    }
    const Losses losses = refiner_.sweep(*open.start, expert, refined.planes, uncounted_);
    if (!(losses.after < losses.before)) {
      refined.outcome = std::max(refined.outcome, FeedbackOutcome::NoGain);
    }
    if (std::isfinite(losses.before)) refined.losses += losses;
  }

  /// They are saved while the next layer runs.
  void finish(std::span<const std::size_t> tensors) {
    publishSaved();
    std::vector<OpenEntry> finished;
    for (const std::size_t tensor : tensors) {
      for (auto [entry, end] = open_.equal_range(tensor); entry != end; ++entry) {
        Open& open = entry->second;
        if (open.experts < model_->calibrationOf(tensor)->experts) {
          open.refined.outcome = FeedbackOutcome::NoInputs;
        }
        if (!(open.refined.losses.after < open.refined.losses.before)) open.refined.planes.clear();
        finished.push_back(entry);
      }
    }
    saving_ = std::async([this, finished] {
      for (const OpenEntry& entry : finished) store_.save(entry->second.key, entry->second.refined);
      return finished;
    });
  }

  void publishSaved() {
    if (!saving_.valid()) return;
    for (const OpenEntry& entry : saving_.get()) publish(entry);
  }

  void publish(OpenEntry entry) {
    const std::size_t tensor = entry->first;
    Open open = std::move(open_.extract(entry).mapped());
    const auto& [outcome, losses, planes] = open.refined;
    refinement_.outcomes[tensor] = outcome;
    refinement_.keys[tensor] = open.key;
    if (!planes.empty() && !onlyStores_) {
      const ResultPointer start =
          open.start ? open.start : refiner_.startOf(open.rounded, uncounted_);
      TensorResult result =
          refiner_.measure(*start, planes, losses.after / losses.before, uncounted_);
      result.assignment = open.rounded->assignment;
      result.fit = open.rounded->fit;
      result.packed = store_.sourceOf(open.key);
      result.plain = open.rounded;
      refinement_.results[tensor] = std::make_shared<const TensorResult>(std::move(result));
      if (sink_) sink_({&refinement_.results[tensor], 1});
    }
    refiner_.recycle(std::move(open.refined.planes));
    task_.advance(weightsOf(tensor));
  }

  bool onlyStores_;
  ModelPointer model_;
  Quantizer& quantizer_;
  Task& task_;
  Task uncounted_ = task_.part(0);
  const Quantizer::ResultSink& sink_;
  TensorRefiner refiner_;
  RefinedStore store_;
  std::multimap<std::size_t, Open> open_;
  Refinement refinement_;
  std::future<std::vector<OpenEntry>> saving_;  ///< Last, since it reads the members above.
};

const char* causeOf(FeedbackOutcome outcome) {
  switch (outcome) {
    case FeedbackOutcome::FewTokens:
      return "damped further, for want of calibration tokens";
    case FeedbackOutcome::FailedFactor:
      return "damped further, as the Hessian had no Cholesky factor";
    case FeedbackOutcome::NoGain:
      return "rounded plainly where error feedback won nothing";
    case FeedbackOutcome::NoFactor:
      return "rounded plainly where the inputs were all zero or not finite";
    default:
      return "rounded plainly where the calibration gave no inputs, as for an embedding";
  }
}

}  // namespace

std::int64_t Refinement::refinedTensors() const {
  return std::ranges::count_if(results,
                               [](const ResultPointer& one) { return one->plain != nullptr; });
}

std::vector<std::string> Refinement::notices(const PreparedModel& model) const {
  std::map<FeedbackOutcome, std::vector<std::size_t>> tensors;
  for (const auto& [tensor, outcome] : outcomes) tensors[outcome].push_back(tensor);
  tensors.erase(FeedbackOutcome::Refined);
  std::vector<std::string> sentences;
  for (const auto& [outcome, all] : tensors) {
    const std::string others =
        all.size() == 1 ? " is" : " and " + formatCount(std::ssize(all) - 1, "other") + " are";
    sentences.push_back(fmt::format("{}{} {}", printable(model.tensors()[all.front()].name), others,
                                    causeOf(outcome)));
  }
  return sentences;
}

bool isRefinable(const PreparedModel& model, const TensorResult& rounded) {
  const Calibration* calibration = model.calibrationOf(rounded.tensor);
  if (!rounded.fit) return false;
  const Scheme& scheme = rounded.fit->scheme;
  return (takesFeedback(scheme) || isTrellis(scheme) || hasZeroPoints(scheme)) && calibration &&
         !calibration->fisher.empty() && !calibration->inputsFirst;
}

Refinement refine(Runner& runner, const ModelPointer& model, std::span<const ResultPointer> rounded,
                  Effort effort, Quantizer& quantizer, Task& task,
                  const Quantizer::ResultSink& sink) {
  return ModelRefiner(model, rounded, effort, quantizer, task, sink).run(runner);
}

Refinement storedRefinement(const ModelPointer& model, std::span<const ResultPointer> rounded,
                            Effort effort, Quantizer& quantizer, Task& task) {
  return ModelRefiner(model, rounded, effort, quantizer, task, {}).recall();
}

void refineIntoStore(Runner& runner, const ModelPointer& model,
                     std::span<const ResultPointer> rounded, Effort effort, Quantizer& quantizer,
                     Task& task) {
  std::vector<ResultPointer> distinct;
  std::set<std::pair<std::size_t, std::string>> seen;
  for (const ResultPointer& one : rounded) {
    const ResultPointer& plain = one->plain ? one->plain : one;
    if (seen.emplace(plain->tensor, toString(plain->assignment.scheme)).second) {
      distinct.push_back(plain);
    }
  }
  ModelRefiner(model, distinct, effort, quantizer, task, {}, true).run(runner);
}

}  // namespace quantscope
