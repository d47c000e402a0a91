#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/codec/codec.h"
#include "kernels/schemes/scheme.h"

namespace quantscope {

/// The table row's format, as the scheme's options change it.
Format formatOf(const Scheme& scheme);

Codec codecOf(const Scheme& scheme);

/// `levels` are by code, and empty for the scheme's own. The result is empty where it has none.
Codebook codebookOf(const Scheme& scheme, std::span<const float> levels = {});

/// What each code stands for before scaling. `levels` are as above.
using LevelTable = std::array<float, 256>;
LevelTable levelTableOf(const Scheme& scheme, std::span<const float> levels = {});

// SchemeFamily::levels and cost, for the families that use a Codec.
std::vector<float> codecLevels(const Scheme& scheme, std::span<const float> stored);
int codecCost(const Scheme& scheme);

}  // namespace quantscope
