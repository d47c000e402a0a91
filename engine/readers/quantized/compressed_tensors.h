#pragma once

#include "engine/readers/quantized/checkpoint.h"

namespace quantscope {

/// Joins a `weight_packed` of integers, NVFP4 or MXFP4. Throws Misfit.
void joinPackedWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& marked);

/// Joins FP8, FP4 or int8 codes with their multipliers, as compressed-tensors and most others store
/// them. An FP8 weight keeps its type's name. Where it has planes, its scales stay listed too, if
/// spentScalesOf knows their name. Throws Misfit.
void joinScaledWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales);

}  // namespace quantscope
