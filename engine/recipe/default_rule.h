#pragma once

#include <string_view>

#include "engine/model/model.h"

namespace quantscope {

/// Why a recipe's default scheme passes by a floating-point tensor, judged by its name and shape.
/// Empty for the weight matrices, which get it.
std::string_view reasonToKeepByDefault(const TensorInfo& tensor);

}  // namespace quantscope
