#include "engine/planner/remedies.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/analysis/meters/measure.h"
#include "engine/analysis/metrics.h"
#include "engine/analysis/ties.h"
#include "engine/planner/sensitivity.h"
#include "engine/planner/shared_schemes.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// Of the schemes that are larger than a tensor's own, the nearest so many are tried.
constexpr int kLargerTried = 4;

/// A remedy takes off at least so much of its tensors' loss,
constexpr double kLeastOwnGain = 0.3;
/// and unless values are lost, so much of the model's.
constexpr double kLeastModelGain = 0.005;

/// A remedy that is free counts as if it took this part of its tensors' bytes, so that it has a
/// rate.
constexpr double kLeastPrice = 0.01;

class RemedySearch {
 public:
  RemedySearch(const ModelPointer& model, const Recipe& recipe,
               std::span<const ResultPointer> results, Quantizer& quantizer, Task& task)
      : model_(model), recipe_(recipe), results_(results), quantizer_(quantizer), task_(task) {
    for (const ResultPointer& result : results) total_ += plainLossOf(*result);
  }

  bool mayChangeOneTensor() const { return !target_.oneScheme; }

  std::optional<Remedy> bestFor(const Finding& finding) {
    const auto set = std::ranges::find_if(
        sets_, [&](const auto& one) { return std::ranges::count(one, finding.tensor) > 0; });
    std::optional<Remedy> best;
    for (const Scheme& scheme : schemesToTry(finding.tensor)) {
      std::optional<Remedy> tried = measure(*set, scheme);
      if (!tried || (!finding.isSevere() && tried->gain < kLeastModelGain * total_)) continue;
      if (!best || rateOf(*tried) > rateOf(*best)) best = std::move(tried);
    }
    if (best) best->text = describe(*best);
    return best;
  }

  double rateOf(const Remedy& remedy) const {
    double before = 0;
    for (const std::size_t tensor : remedy.tensors) {
      before += static_cast<double>(results_[tensor]->assignment.bytes);
    }
    return remedy.gain / std::max(static_cast<double>(remedy.bytes), kLeastPrice * before);
  }

 private:
  /// Remedies are rounded plainly, so that is what they are compared with.
  double plainLossOf(const TensorResult& result) const {
    return lossOf(result.plain ? *result.plain : result, sensitivities_);
  }

  /// The tensor's own scheme with searched or wider scales, and the target's next larger ones.
  std::vector<Scheme> schemesToTry(std::size_t tensor) const {
    const Assignment& own = results_[tensor]->assignment;
    Scheme wider = *own.scheme;
    wider.scale = ScaleType::BF16;
    std::vector<Scheme> offered{*withSearch({own.scheme}).defaultScheme};
    const Statistics& sums = results_[tensor]->statistics;
    if (sums.scalesSaturatedHigh + sums.scalesSaturatedLow > 0) {
      offered.push_back(nearestScheme(wider));
      offered.push_back(parseScheme("bf16"));
    }
    std::vector<Scheme> schemes;
    std::ranges::copy_if(offered, std::back_inserter(schemes), [&](const Scheme& scheme) {
      return scheme != own.scheme && bytesUnder(tensor, scheme);
    });
    std::multimap<std::int64_t, Scheme> larger;
    for (const std::string_view name : target_.candidates) {
      const OptionalScheme scheme = parseChoice(name);
      const auto bytes = scheme ? bytesUnder(tensor, *scheme) : std::nullopt;
      if (bytes >= own.bytes && !storedAlike(scheme, own.scheme)) larger.emplace(*bytes, *scheme);
    }
    for (int count = 0; const auto& [bytes, scheme] : larger) {
      if (count++ < kLargerTried) schemes.push_back(scheme);
    }
    return schemes;
  }

  /// Nothing unless the tensor can have just that scheme, beside others.
  std::optional<std::int64_t> bytesUnder(std::size_t tensor, const Scheme& scheme) const {
    const Arrangement* arrangement = arrangementOf(*model_);
    if (!target_.refusal(scheme).empty() || (arrangement && !arrangement->suitsPlans(scheme))) {
      return std::nullopt;
    }
    const Assignment assigned = assignInTarget(*model_, tensor, scheme);
    return assigned.scheme == scheme ? std::optional(assigned.bytes) : std::nullopt;
  }

  std::optional<Remedy> measure(const std::vector<std::size_t>& set, const Scheme& scheme) {
    const Recipe remedied = withScheme(recipe_, *model_, set, scheme);
    if (alignedFor(model_, remedied) != model_) return std::nullopt;
    // The runtime may draw further tensors along.
    const std::vector<Assignment> after = assignSchemes(*model_, remedied);
    Remedy remedy{scheme};
    for (std::size_t tensor = 0; tensor < after.size(); ++tensor) {
      if (after[tensor].scheme == assigned_[tensor].scheme) continue;
      if (after[tensor].scheme != scheme) return std::nullopt;
      remedy.tensors.push_back(tensor);
    }
    Task uncounted = task_.part(0);
    double before = 0;
    for (const ResultPointer& result :
         quantizer_.analyzeTensors(model_, remedy.tensors, scheme, uncounted, Accuracy::Preview)) {
      const TensorResult& old = *results_[result->tensor];
      before += plainLossOf(old);
      remedy.gain += plainLossOf(old) - plainLossOf(*result);
      if (!holderUnder(*model_, result->tensor, scheme)) {
        remedy.bytes += result->assignment.bytes - old.assignment.bytes;
      }
    }
    return remedy.gain > kLeastOwnGain * before ? std::optional(remedy) : std::nullopt;
  }

  std::string describe(const Remedy& remedy) const {
    const std::int64_t others = std::ssize(remedy.tensors) - 1;
    return fmt::format(
        "{}{} takes {} off the model's {}, {}.", shortName(remedy.scheme),
        others > 0 ? ", here and in " + formatCount(others, "joined tensor") + ',' : "",
        formatShare(remedy.gain / total_),
        allows(*model_, Measure::Divergence) ? "predicted KL" : "loss",
        remedy.bytes > 0 ? "for " + formatBytes(remedy.bytes) : "at no cost in size");
  }

  const ModelPointer& model_;
  const Recipe& recipe_;
  std::span<const ResultPointer> results_;
  Quantizer& quantizer_;
  Task& task_;
  const Target& target_ = model_->preparation.target.empty()
                              ? targetTable().front()
                              : *targetNamed(model_->preparation.target);
  std::vector<std::vector<std::size_t>> sets_ = setsSharingAScheme(*model_, target_);
  std::vector<Assignment> assigned_ = assignSchemes(*model_, recipe_);
  std::vector<Sensitivity> sensitivities_ = sensitivitiesOf(*model_);
  double total_ = 0;
};

}  // namespace

std::vector<Finding> withRemedies(std::vector<Finding> findings, const ModelPointer& model,
                                  const Recipe& recipe, std::span<const ResultPointer> results,
                                  Quantizer& quantizer, Task& task) {
  if (model->fixed || findings.empty()) return findings;
  RemedySearch search(model, recipe, results, quantizer, task);
  if (!search.mayChangeOneTensor()) return findings;

  std::vector<Finding> kept;
  std::set<std::size_t> remedied;
  task.expect(std::ssize(findings));
  for (Finding& finding : findings) {
    const bool isFallback = finding.kind == Finding::Kind::Fallback;
    if (!isFallback && results[finding.tensor]->assignment.scheme &&
        !remedied.contains(finding.tensor)) {
      finding.remedy = search.bestFor(finding);
    }
    if (const std::optional<Remedy>& remedy = finding.remedy) {
      remedied.insert(remedy->tensors.begin(), remedy->tensors.end());
    }
    if (finding.remedy || finding.isSevere() || isFallback) kept.push_back(std::move(finding));
    task.advance(1);
  }
  std::ranges::stable_sort(kept, std::greater(), [&](const Finding& finding) {
    const bool isBeyondRemedy = finding.kind == Finding::Kind::NonFinite;
    return std::tuple(isBeyondRemedy, finding.isSevere(),
                      finding.remedy ? search.rateOf(*finding.remedy) : 0);
  });
  return kept;
}

}  // namespace quantscope
