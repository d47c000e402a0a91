#pragma once

#include <array>
#include <span>

#include "kernels/codec/super_block.h"
#include "kernels/schemes/scheme.h"

namespace quantscope {

/// The table row's format, as the scheme's options change it.
Format formatOf(const Scheme& scheme);

Codec codecOf(const Scheme& scheme);

/// `levels` are by code, and empty for the scheme's own. The result is empty where it has none.
Codebook codebookOf(const Scheme& scheme, std::span<const float> levels = {});

/// All zero unless the scheme has super-blocks.
const SuperFormat& superFormatOf(const Scheme& scheme);

/// What each code stands for before scaling, for any scheme but a cast.
using LevelTable = std::array<float, 256>;
LevelTable levelTableOf(const Scheme& scheme, std::span<const float> levels = {});

}  // namespace quantscope
