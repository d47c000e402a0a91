#pragma once

#include <string>

#include "engine/model/model.h"

namespace quantscope {

/// Whether most of its weights are quantized already.
bool isQuantizedFile(const Model& model);

/// As "Q4_K (120 tensors), Q6_K (14) and F32 (61), at 4.91 bits per weight", the largest part
/// first.
std::string describeStoredTypes(const Model& model);

}  // namespace quantscope
