#pragma once

#include "engine/readers/quantized/checkpoint.h"

namespace quantscope {

/// Marks the codes that no convention has claimed: integers and small floats that have a scale
/// beside them, or that are weights of a model whose config says that it is quantized.
void markStrayCodes(Checkpoint& checkpoint);

/// Throws Misfit if the module of `codes` has a further tensor that may change what they decode to.
void requireNoOtherScale(const Checkpoint& checkpoint, const StoredTensor& codes,
                         const StoredTensor& scales);

}  // namespace quantscope
