#pragma once

#include <span>

#include "kernels/schemes/scheme.h"

namespace quantscope {

/// What each code stands for before scaling. Empty where the scheme has no codebook.
std::span<const float> levelsOf(const Scheme& scheme);

}  // namespace quantscope
