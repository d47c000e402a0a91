#include "engine/analysis/ties.h"

#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

/// Calibration then gives equal weights different bytes.
bool heedsImportance(const OptionalScheme& scheme) {
  return scheme && (searches(*scheme) || scheme->has(Flag::Fit));
}

}  // namespace

std::optional<std::size_t> holderUnder(const PreparedModel& model, std::size_t tensor,
                                       const OptionalScheme& scheme) {
  const TensorInfo& copy = model.tensors().at(tensor);
  if (copy.tiedTo.empty() || !model.preparation.target.empty()) return std::nullopt;
  const std::optional<std::size_t> holder = model.find(copy.tiedTo);
  if (!holder) return std::nullopt;
  const TensorInfo& first = model.tensors()[*holder];
  const bool differ =
      heedsImportance(scheme) && (model.calibrationOf(*holder) || model.calibrationOf(tensor));
  return differ || first.turned != copy.turned || first.shape != copy.shape ? std::nullopt : holder;
}

std::optional<std::size_t> holderAmong(const PreparedModel& model, std::size_t tensor,
                                       std::span<const ResultPointer> results) {
  const auto resultOf = [&](std::size_t index) {
    const bool known = index < results.size() && results[index] && results[index]->tensor == index;
    return known ? results[index].get() : nullptr;
  };
  const TensorResult* own = resultOf(tensor);
  const auto holder = own ? holderUnder(model, tensor, own->assignment.scheme) : std::nullopt;
  const TensorResult* theirs = holder ? resultOf(*holder) : nullptr;
  if (!theirs || theirs->assignment.scheme != own->assignment.scheme) return std::nullopt;
  // A saved analysis shows its calibration only in its results.
  const bool differ =
      heedsImportance(own->assignment.scheme) && (own->weighted || theirs->weighted);
  return differ ? std::nullopt : holder;
}

}  // namespace quantscope
