#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "engine/targets/target.h"

namespace quantscope {

/// A language model's first and last matrix.
struct Ends {
  std::optional<std::size_t> embedding;
  std::optional<std::size_t> head;  ///< The embedding itself, where the model stores no other.
};

Ends endsOf(const Model& model);

/// All tensors, in sets that must share a scheme: those that the target joins, an embedding with a
/// head that is its copy, and otherwise each by itself. Throws FileError.
std::vector<std::vector<std::size_t>> bondedSets(const Model& model, const Target& target);

}  // namespace quantscope
