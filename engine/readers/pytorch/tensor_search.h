#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/readers/pytorch/pickle.h"

namespace quantscope {

struct PickledTensor {
  std::string name;         ///< The keys and indices that lead to it, joined by dots.
  Pickle::Value arguments;  ///< They start with the storage, offset, size and stride.
};

/// Finds the tensors in dictionaries, lists and modules, once for each way that leads to them.
/// Objects of other classes are looked into only if there is no tensor elsewhere. Throws FileError.
std::vector<PickledTensor> findTensors(const Pickle& pickle, const std::filesystem::path& file);

}  // namespace quantscope
