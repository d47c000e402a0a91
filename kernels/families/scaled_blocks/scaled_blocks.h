#pragma once

#include "kernels/fit.h"

namespace quantscope {

/// w = level[code] · scale + offset, with a scale and perhaps an offset for each block, row, tile
/// or tensor. A row's Format chooses the levels, the scale's rule and the packing.
extern const SchemeFamily kScaledBlocks;

BlockRecords scaledBlockRecords(const Scheme& scheme, std::int64_t blockSize);
void fitScaledBlocks(Fit& fit, const TensorPasses& passes);

/// Levels by code that suit the tensor better than those of `fit`, or else those.
std::vector<float> fitCodebook(const TensorPasses& passes, const Fit& fit);

}  // namespace quantscope
