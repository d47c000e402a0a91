#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "engine/model/model.h"

namespace quantscope {

/// For each tensor of `original`, the one of `other` that its name stands for. Equal names come
/// first, then llama.cpp's names, Keras's layers, and names that differ by a prefix such as
/// "transformer.". Where that leaves a choice, there is no match.
std::vector<std::optional<std::size_t>> matchNames(const Model& original, const Model& other);

/// Whether its tensors are named as llama.cpp names them, in whatever container they now lie.
bool hasGgufNames(const Model& model);

}  // namespace quantscope
