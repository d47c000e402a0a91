#pragma once

#include <span>
#include <string>

#include "engine/analysis/results.h"
#include "engine/model/model.h"

namespace quantscope {

/// Why vLLM may not be named for the compressed-tensors folder of `prepared` under these results.
/// Empty if it loads. vLLM is never named for a bitsandbytes folder.
std::string whyNotInVllm(const Model& prepared, std::span<const ResultPointer> results);

}  // namespace quantscope
