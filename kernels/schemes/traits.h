#pragma once

#include <optional>

#include "kernels/floats.h"
#include "kernels/schemes/scheme.h"

/// What code outside `kernels/` may ask about a scheme's Format.
namespace quantscope {

/// Whether it searches for its scales, by its nature or by the option, and so heeds importance.
inline bool searches(const Scheme& scheme) {
  return scheme.has(Flag::Search) || scheme.type->format.alwaysSearches;
}

/// Whether its blocks' scales are relative to one of the whole tensor.
inline bool hasTensorScale(const Scheme& scheme) {
  return scheme.type->format.rule == ScaleRule::TwoLevel;
}

/// Whether its origin's blocks run along a tensor's last axis as it is stored, inputs or not.
inline bool keepsSourceAxis(const Scheme& scheme) { return scheme.type->family == "Uni-Quant"; }

/// The type that a plain cast stores, or nothing for any other scheme.
inline std::optional<FloatType> castTypeOf(const Scheme& scheme) {
  const Format& format = scheme.type->format;
  if (format.coding != Coding::Cast) return std::nullopt;
  if (format.castTo == ScaleType::F32) return FloatType::F32;
  return format.castTo == ScaleType::F16 ? FloatType::F16 : FloatType::BF16;
}

}  // namespace quantscope
