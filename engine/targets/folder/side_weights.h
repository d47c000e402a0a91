#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/model/model.h"

namespace quantscope {

/// A file of further layers that a model's index does not list, such as a draft head's.
struct SideWeights {
  std::filesystem::path file;
  std::vector<TensorInfo> tensors;
  /// Whether its name says that it is part of the model. Any other may be unrelated, and private.
  bool isKnown = false;
};

/// Those in the folder of `model`. Another copy of the model, an adapter or a file of other data is
/// none. Throws FileError if one with a known name is damaged.
std::vector<SideWeights> sideWeightsOf(const Catalogue& model);

/// Whether its name alone marks a file as such weights, as that of mtp.safetensors does.
bool isHeadFileName(const std::string& name);

}  // namespace quantscope
