// How a CostTable spares a large model most of its searches. Each tensor has one searched form, its
// anchor, which is measured in full. A sample of its rows tells how the others compare with that.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/analysis/row_sample.h"
#include "engine/planner/cost_table.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

constexpr std::int64_t kSampledShare = 16;
constexpr std::int64_t kMostSampledWeights = std::int64_t{1} << 28;
constexpr std::int64_t kLeastSampledOfTensor = std::int64_t{1} << 16;

/// A sample that misses the anchor's loss by more has missed rows that matter.
constexpr double kAnchorTolerance = 0.05;

/// Rows tell neither an output error, nor which of a head's errors reach likely tokens.
bool rowsTellLoss(const Calibration* calibration, const Sensitivity& sensitivity) {
  if (!calibration) return true;
  return calibration->fisher.empty() ? calibration->samples.empty() : sensitivity.logits == 0;
}

bool canBeInferred(const PreparedModel& model, std::size_t tensor, const CostTable::Form& form) {
  const OptionalScheme& scheme = form.assigned;
  return scheme && searches(*scheme) && !keepsSourceAxis(*scheme) &&
         RowSample::canTell(model, tensor, *scheme);
}

}  // namespace

std::vector<CostTable::Anchor> CostTable::anchorsFor(const Work& work,
                                                     std::int64_t inferringFrom) const {
  const PreparedModel& model = *work.model;
  std::int64_t weights = 0;
  for (const TensorInfo& tensor : model.tensors()) weights += tensor.elements();
  // A sample takes memory beside the quantizer's, which a limit would not count.
  const bool isLimited =
      work.quantizer.options().gpuMemory > 0 && work.quantizer.device().backend != "cpu";
  if (weights < inferringFrom || isLimited) return {};

  std::vector<Anchor> anchors;
  for (std::size_t tensor = 0; tensor < forms_.size(); ++tensor) {
    if (model.tensors()[tensor].elements() < 4 * kLeastSampledOfTensor ||
        !rowsTellLoss(model.calibrationOf(tensor), work.sensitivities[tensor])) {
      continue;
    }
    const auto first = std::ranges::find_if(
        forms_[tensor], [&](const Form& form) { return canBeInferred(model, tensor, form); });
    if (first != forms_[tensor].end()) anchors.push_back({tensor, &*first});
  }
  return anchors;
}

/// The anchors decide the sample and all that is inferred. A cache that is kept for these alone
/// gives what a first run would.
std::string CostTable::methodOf(std::span<const Anchor> anchors) {
  std::string method;
  for (const auto& [tensor, form] : anchors) {
    method += fmt::format("{} {}\n", tensor, toString(form->assigned));
  }
  return method;
}

void CostTable::deferSearches(const Work& work, std::span<const Anchor> anchors) {
  for (const auto& [tensor, anchor] : anchors) {
    for (Form& form : forms_[tensor]) {
      if (&form == anchor || form.isKnown || !canBeInferred(*work.model, tensor, form)) continue;
      form.isDeferred = true;
      work.task.expect(work.model->tensors()[tensor].readableBytes() / kSampledShare);
    }
  }
}

void CostTable::inferDeferred(const Work& work, std::span<const Anchor> anchors) {
  const PreparedModel& model = *work.model;
  std::vector<std::size_t> tensors;
  std::int64_t weights = 0;
  Orders orders;
  for (const auto& [tensor, anchor] : anchors) {
    tensors.push_back(tensor);
    weights += model.tensors()[tensor].elements();
    std::vector<Form>& forms = forms_[tensor];
    if (std::ranges::none_of(forms, &Form::isDeferred)) continue;
    for (Form& form : forms) {
      if (!form.isDeferred && &form != anchor) continue;
      const std::int64_t bytes = model.tensors()[tensor].readableBytes() / kSampledShare;
      orders[toString(form.assigned)].add(tensor, form, form.isDeferred ? bytes : 0);
    }
  }
  if (orders.empty()) return;

  const bool onCpu = work.quantizer.device().backend == "cpu";
  RowSample sample(
      model, tensors,
      {std::min(weights / kSampledShare, kMostSampledWeights), kLeastSampledOfTensor},
      {onCpu ? DeviceChoice::Cpu : DeviceChoice::Auto, work.quantizer.options().threads});
  std::map<const Form*, Errors> sampled;
  for (const auto& [name, order] : orders) {
    Task part = work.task.part(order.bytes);
    const Scheme& scheme = *order.forms.front()->assigned;
    std::vector<TensorResult> results = sample.estimate(order.tensors, scheme, part);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].assignment.scheme != scheme) continue;
      sampled[order.forms[i]] = work.errorsOf(std::move(results[i]));
    }
  }

  for (const auto& [tensor, anchor] : anchors) {
    const Errors own = sampled[anchor];
    const bool isTrusted = anchor->outcome.scheme == anchor->assigned && own.noise > 0 &&
                           std::abs(own.loss - anchor->loss) < kAnchorTolerance * anchor->loss;
    for (Form& form : forms_[tensor]) {
      if (!std::exchange(form.isDeferred, false) || !isTrusted || !sampled.contains(&form))
        continue;
      const Errors& errors = sampled[&form];
      settle(work, tensor, form,
             {errors.loss * anchor->loss / own.loss,
              std::min(errors.noise * anchor->noise / own.noise, 1.0)});
    }
  }
}

}  // namespace quantscope
