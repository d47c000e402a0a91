#pragma once

#include <string_view>

namespace quantscope {

/// What a family's code does that its checkpoints do not show.
struct Family {
  std::string_view modelTypes;  ///< Separated by spaces.
};

/// By the `model_type` of a config. Gives a row without model types for an unknown one.
const Family& familyOf(std::string_view modelType);

}  // namespace quantscope
