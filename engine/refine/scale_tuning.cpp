#include "engine/refine/scale_tuning.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/analysis/device_context.h"
#include "engine/calibration/orientation.h"
#include "engine/refine/block_scales.h"
#include "engine/refine/refined_store.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

Layout layoutOfResult(const TensorResult& result) {
  return {result.assignment.scheme.value(), result.assignment.matrix};
}

/// Each tensor's factors depend on all the others.
ContentKey keyOfRecipe(const Refinement& refinement) {
  ContentKey key{};
  for (const ResultPointer& result : refinement.results) {
    const OptionalScheme& scheme = result->assignment.scheme;
    const std::string name = scheme ? toString(*scheme) + ',' : ",";
    key = keyOfBytes(key, std::as_bytes(std::span(name)));
  }
  for (const auto& [tensor, own] : refinement.keys) {
    key = keyOfBytes(key, std::as_bytes(std::span(own)));
  }
  return key;
}

class ScaleTuner {
 public:
  ScaleTuner(const ModelPointer& model, const Refinement& refinement, Quantizer& quantizer,
             Task& task)
      : model_(model),
        refined_(refinement.results),
        quantizer_(quantizer),
        task_(task),
        refiner_(model, quantizer, Effort::High),
        results_(refinement.results) {
    const ContentKey recipe = keyOfRecipe(refinement);
    for (const ResultPointer& one : refined_) {
      if (one->plain && hasTunableScales(layoutOfResult(*one), inputsOf(one->tensor))) {
        keys_[one->tensor] = keyOfBytes(recipe, std::as_bytes(std::span(&one->tensor, 1)));
      }
    }
  }

  std::optional<std::vector<ResultPointer>> run(Runner& runner) {
    if (!loadAll()) tune(runner);
    if (results_ == refined_) return std::nullopt;
    return std::move(results_);
  }

  std::vector<ResultPointer> recall() { return loadAll() ? results_ : refined_; }

 private:
  std::int64_t inputsOf(std::size_t tensor) const { return model_->calibrationOf(tensor)->inputs; }

  bool loadAll() {
    return std::ranges::all_of(keys_, [&](const auto& entry) {
      const auto stored = store_.load(entry.second, layoutOfResult(*refined_[entry.first]));
      if (stored && !stored->planes.empty()) publish(entry.first, stored->planes);
      return stored.has_value();
    });
  }

  void tune(Runner& runner) {
    results_ = refined_;
    runner.open(model_, quantizer_, uncounted_);
    const std::vector<NetworkTensor> network = runner.tensors();
    nlohmann::json tensors = nlohmann::json::array();
    for (std::size_t i = 0; i < network.size(); ++i) {
      if (!keys_.contains(network[i].prepared)) continue;
      // The runner's factors belong to blocks of the checkpoint's rows.
      if (!network[i].parts.empty() || hasPermutedInputs(model_->tensors()[network[i].prepared]))
        continue;
      const TensorResult& result = *refined_[network[i].prepared];
      const std::optional<double> sqnr = result.statistics.sqnrDb();
      tensors.push_back({{"index", i},
                         {"inputs", inputsOf(result.tensor)},
                         {"block", weightsPerFactor(layoutOfResult(result))},
                         {"error", sqnr ? std::pow(10, -*sqnr / 20) : 0}});
    }
    const std::filesystem::path& calibration = model_->preparation.calibration;
    runner.ask({{"request", "tune"}, {"calibration", calibration.string()}, {"tensors", tensors}},
               {model_, refined_, calibration}, quantizer_, task_,
               [&](const nlohmann::json& reply) {
                 apply(network.at(reply.at("tensor")), reply.at("starts"), runner);
               });
    for (const auto& [tensor, key] : keys_) {
      if (results_[tensor] == refined_[tensor]) store_.save(key, {});
    }
  }

  /// The slot holds the factors of the rows that start at `starts`, in the checkpoint's order.
  void apply(const NetworkTensor& tensor, const std::vector<std::int64_t>& starts,
             const Runner& runner) {
    const TensorResult& refined = *refined_[tensor.prepared];
    const Layout layout = layoutOfResult(refined);
    const std::int64_t inputs = inputsOf(tensor.prepared);
    std::vector<float> factors(starts.size() * inputs / weightsPerFactor(layout));
    const auto bytes = std::ssize(std::as_bytes(std::span(factors)));
    const std::byte* slot = runner.slot(bytes).data;
    quantizer_.useDevice(
        model_, [&](DeviceContext& device) { device.backend->copy(factors.data(), slot, bytes); });
    if (!std::ranges::all_of(factors, isFinite)) return;

    RefinedTensor tuned{.planes = refiner_.planesOf(refined, uncounted_)};
    auto factor = factors.begin();
    for (const std::int64_t start : starts) {
      const std::int64_t first = tensor.preparedPositionOf(start);
      if (first < 0 || first % inputs != 0 || first >= layout.matrix().size()) return;
      for (auto weight = first; weight < first + inputs; weight += weightsPerFactor(layout)) {
        multiplyBlock(layout, layout.blockOf(weight), *factor++, tuned.planes);
      }
    }
    store_.save(keys_.at(tensor.prepared), tuned);
    publish(tensor.prepared, tuned.planes);
  }

  void publish(std::size_t tensor, const Planes& planes) {
    TensorResult start = *refined_[tensor];
    start.fit = refiner_.startOf(start.plain, uncounted_)->fit;
    TensorResult result = refiner_.measure(start, planes, 1, uncounted_);
    result.fit = refined_[tensor]->fit;
    result.packed = store_.sourceOf(keys_.at(tensor));
    quantizer_.useDevice(model_, [&](DeviceContext&) {
      if (isTrellis(result.fit->scheme)) return;  // Measuring has counted them.
      result.statistics.scales = histogramOfScales(layoutOfResult(result), planes);
    });
    results_[tensor] = std::make_shared<const TensorResult>(std::move(result));
  }

  ModelPointer model_;
  const std::vector<ResultPointer>& refined_;
  Quantizer& quantizer_;
  Task& task_;
  Task uncounted_ = task_.part(0);
  TensorRefiner refiner_;
  RefinedStore store_;
  std::map<std::size_t, ContentKey> keys_;  ///< Of the tensors whose scales can be tuned.
  std::vector<ResultPointer> results_;
};

}  // namespace

std::optional<std::vector<ResultPointer>> tuneScales(Runner& runner, const ModelPointer& model,
                                                     const Refinement& refinement,
                                                     Quantizer& quantizer, Task& task) {
  return ScaleTuner(model, refinement, quantizer, task).run(runner);
}

void noteTuning(const Refinement& refinement, bool isBetter) {
  RefinedStore().save(keyOfRecipe(refinement),
                      {isBetter ? FeedbackOutcome::Refined : FeedbackOutcome::NoGain});
}

std::vector<ResultPointer> withStoredScales(const ModelPointer& model, const Refinement& refinement,
                                            Quantizer& quantizer, Task& task) {
  const auto any = std::ranges::find_if(refinement.results, [](auto& one) { return !!one->plain; });
  if (any == refinement.results.end()) return refinement.results;
  const auto verdict = RefinedStore().load(keyOfRecipe(refinement), layoutOfResult(**any));
  if (!verdict || verdict->outcome != FeedbackOutcome::Refined) return refinement.results;
  return ScaleTuner(model, refinement, quantizer, task).recall();
}

}  // namespace quantscope
