#pragma once

#include <span>
#include <string>

#include "engine/analysis/results.h"
#include "engine/architecture/model_config.h"
#include "engine/model/model.h"

namespace quantscope {

/// Why vLLM may not be named for the compressed-tensors folder of `prepared` under these results.
/// Empty if it loads. Without results, only the model is judged. vLLM is never named for a
/// bitsandbytes folder, since it has dropped that format.
std::string whyNotInVllm(const Model& prepared, std::span<const ResultPointer> results);

/// vLLM's kernels for routed experts have no form with a scale for each row, and none for FP8
/// without quantized activations.
bool suitsVllmExperts(const Scheme& scheme);

/// Why it has no kernel for a routed expert's matrix of this shape, or nothing.
std::string whyNoVllmExpert(const Scheme& scheme, std::span<const std::int64_t> shape,
                            const ModelConfig& config);

}  // namespace quantscope
