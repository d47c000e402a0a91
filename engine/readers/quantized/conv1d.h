#pragma once

#include <algorithm>
#include <string_view>

#include "engine/model/model.h"

/// GPT-2 and its relatives store a linear layer as a Conv1D: [inputs, outputs]. bitsandbytes
/// transposes it.
namespace quantscope {

/// Takes the `model_type` of a config.
inline bool hasConv1dLayers(std::string_view modelType) {
  constexpr std::string_view kTypes[] = {"gpt2", "openai-gpt", "imagegpt", "decision_transformer"};
  return std::ranges::count(kTypes, modelType) > 0;
}

/// In a model that has such layers.
inline bool isConv1dWeight(const TensorInfo& tensor) {
  constexpr std::string_view kEnds[] = {".c_attn.weight", ".q_attn.weight", ".c_proj.weight",
                                        ".c_fc.weight"};
  return tensor.shape.size() == 2 && isFloating(tensor.type) &&
         std::ranges::any_of(kEnds, [&](auto end) { return tensor.name.ends_with(end); });
}

}  // namespace quantscope
