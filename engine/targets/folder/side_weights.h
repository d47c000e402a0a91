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
};

/// Those in the folder of `model`. Another copy of the model, an adapter or a file of other data is
/// none. Throws FileError.
std::vector<SideWeights> sideWeightsOf(const Catalogue& model);

}  // namespace quantscope
