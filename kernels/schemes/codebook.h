#pragma once

#include <span>

#include "kernels/schemes/scheme.h"

namespace quantscope {

/// What each code stands for before scaling. Empty where the scheme has no codebook, or fits one
/// to each tensor. It may point into `scheme`.
std::span<const float> levelsOf(const Scheme& scheme);

/// The same for the scheme's plain name.
std::span<const float> levelsOf(const SchemeType& type);

/// The 256 values of a nested scale's byte, ascending.
std::span<const float> nestedScaleMap();

}  // namespace quantscope
