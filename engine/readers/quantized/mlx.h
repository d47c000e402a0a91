#pragma once

#include "engine/readers/quantized/checkpoint.h"

namespace quantscope {

/// Joins MLX's `weight`, `scales` and `biases`, in the modes affine and mxfp4. Throws Misfit.
void joinMlxWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales);

}  // namespace quantscope
