#pragma once

#include <string>

#include "engine/model/contents.h"

namespace quantscope {

/// Sets TensorInfo::fusedSet for the linear layers that vLLM joins: queries with keys and values,
/// the gate with the up projection, the like in other families, and all routed experts of a layer.
void markFusedSets(Contents& contents);

/// The start that a routed expert's name shares with the others, as "layers.3.mlp.experts.". Empty
/// for any other tensor.
std::string expertsOf(const std::string& name);

}  // namespace quantscope
