#pragma once

#include <array>

#include "kernels/codec/codec.h"
#include "kernels/schemes/scheme.h"

namespace quantscope {

Codec codecOf(const Scheme& scheme);

/// Empty where the scheme has no codebook.
Codebook codebookOf(const Scheme& scheme);

/// What each code stands for before scaling, for any scheme.
using LevelTable = std::array<float, 256>;
LevelTable levelTableOf(const Scheme& scheme);

}  // namespace quantscope
