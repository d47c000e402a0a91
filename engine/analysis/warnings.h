#pragma once

#include <string>
#include <vector>

#include "engine/analysis/results.h"
#include "engine/model/model.h"

namespace quantscope {

/// What a user should know of a result before relying on it, each with its remedy if there is one.
std::vector<std::string> warningsAbout(const TensorInfo& tensor, const TensorResult& result);

}  // namespace quantscope
