#pragma once

#include "engine/model/contents.h"

namespace quantscope {

/// Sets TensorInfo::fusedSet for the linear layers that vLLM joins: queries with keys and values,
/// the gate with the up projection, the like in other families, and all routed experts of a layer.
void markFusedSets(Contents& contents);

}  // namespace quantscope
