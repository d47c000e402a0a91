#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/contents.h"

namespace quantscope {

/// What an HDF5 file says of its layers, besides the paths of its datasets.
struct KerasHints {
  std::optional<std::string> config;  ///< The model's JSON.
  bool namedWeights = false;          ///< The legacy layout, in which a path ends in "kernel".
  /// By the path of each `vars` group, in which Keras 3 only numbers a layer's weights.
  std::map<std::string, std::string> layerNames;
};

/// Gives each tensor the label and the Turn that can be told, and the channel order of Keras.
void labelKerasWeights(std::vector<StoredTensor>& tensors, const KerasHints& hints);

}  // namespace quantscope
