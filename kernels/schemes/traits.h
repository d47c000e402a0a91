#pragma once

#include <optional>

#include "kernels/floats.h"
#include "kernels/schemes/family.h"

/// What code outside `kernels/` may ask about a scheme, beside what its family answers.
namespace quantscope {

/// Whether it searches for its scales, by its nature or by the option, and so heeds importance.
inline bool searches(const Scheme& scheme) {
  return scheme.has(Flag::Search) || scheme.type->alwaysSearches;
}

/// The same while it encodes. A tensor-wide scale is searched before, when the tensor is fitted.
inline bool searchesBlocks(const Scheme& scheme) {
  return searches(scheme) && scheme.grouping != Grouping::Tensor;
}

inline std::int64_t costPerWeight(const Scheme& scheme) { return familyOf(scheme).cost(scheme); }

inline bool hasOffsets(const Scheme& scheme) {
  return scheme.has(Flag::Asymmetric) || scheme.type->format.rule == ScaleRule::Span;
}

/// Whether its blocks' scales are relative to one of the whole tensor.
inline bool hasTensorScale(const Scheme& scheme) {
  return scheme.type->format.rule == ScaleRule::TwoLevel || scheme.has(Flag::Scaled);
}

/// Whether its upstream's blocks run along a tensor's last axis as it is stored, inputs or not.
inline bool keepsSourceAxis(const Scheme& scheme) { return scheme.type->family == "Uni-Quant"; }

/// The type that a plain cast stores, or nothing for any other scheme.
inline std::optional<FloatType> castTypeOf(const Scheme& scheme) {
  if (scheme.type->format.coding != Coding::Cast) return std::nullopt;
  return floatTypeOf(scheme.type->format.castTo);
}

/// SchemeFamily::levels, or none if the family has none.
inline std::vector<float> levelsByCode(const Scheme& scheme, std::span<const float> stored = {}) {
  return familyOf(scheme).levels ? familyOf(scheme).levels(scheme, stored) : std::vector<float>();
}

}  // namespace quantscope
