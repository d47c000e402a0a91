#pragma once

#include <string_view>

namespace quantscope {

/// What a family's code in transformers does that its checkpoints do not show. Each text is a list
/// with spaces between its items, and names modules as module_path.h describes.
/// `./run interop families` checks the rows against that code.
struct Family {
  std::string_view modelTypes;

  /// The output head, if it is not `lm_head`. A tied one is absent from the checkpoint.
  std::string_view head;

  /// What transformers calls the checkpoint's linear layers once they are loaded. A layer that it
  /// splits stays unquantized.
  std::string_view renames;

  /// Matrices named `weight` that are not those of a linear layer, and do not look like tables.
  std::string_view notLinear;

  /// Linear layers that the loader needs as floats in any format.
  std::string_view floatLayers;

  /// Linear layers of a subclass, or whose weight other code reads while the model runs.
  std::string_view irregularLayers;

  /// Whether its layers are Conv1D, which stores [inputs, outputs].
  bool conv1d = false;

  /// Whether loading reads the linear layers' weights, which a packed layer lacks.
  bool loadsPlainWeights = false;

  /// Whether loading splits or joins weights in a way that fails beside compressed-tensors.
  bool convertsWeights = false;

  /// Why transformers loads no quantized folder of it.
  std::string_view obstacle;
};

/// By the `model_type` of a config. Gives a row without model types for an unknown one.
const Family& familyOf(std::string_view modelType);

}  // namespace quantscope
