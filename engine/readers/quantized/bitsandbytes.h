#pragma once

#include "engine/readers/quantized/checkpoint.h"

namespace quantscope {

/// Joins an NF4 or FP4 weight, whose `state` is the tensor that holds its JSON. Throws Misfit.
void joinBitsandbytes(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& state);

}  // namespace quantscope
