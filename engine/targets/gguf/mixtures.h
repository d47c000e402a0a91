#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "engine/architecture/place.h"

// The mixtures give each tensor the type that llama-quantize b9222 gives it, in the function
// llama_tensor_get_type of llama.cpp.

namespace quantscope::gguf {

/// What the mixtures ask of a whole model.
struct Build {
  int layers = 0;
  int valueLayers = 0;  ///< Fewer, where some layers have no attention.
  std::int64_t experts = 0;
  std::int64_t queriesPerValue = 1;
  bool hasImatrix = false;

  bool groupsQueries() const { return queriesPerValue >= 4; }
};

/// A tensor is in layer `index` of the `count` that have its role.
struct LayerPosition {
  LayerRole role = LayerRole::Other;
  int index = 0;
  int count = 0;
  int ordinal = 0;  ///< Among the tensors of its role, of which shared experts give a layer two.
  bool inExperts = false;
  std::int64_t columns = 0;

  bool isInFirst(int parts) const { return index < count / parts; }
  bool isAtEitherEnd() const { return isInFirst(8) || index >= 7 * std::int64_t{count} / 8; }

  /// The first and last eighth, and every third layer between them.
  bool isFavoured() const { return isAtEitherEnd() || (index - count / 8) % 3 == 2; }
};

/// The name of a scheme.
using TypeName = std::string_view;

struct Mixture {
  std::string_view name;
  std::uint32_t fileType = 0;
  TypeName usual;
  /// Another type for the tensor, or nothing.
  TypeName (*exception)(const LayerPosition&, const Build&) = nullptr;
  TypeName head = "q6_k";

  TypeName typeAt(const LayerPosition& position, const Build& build) const;
};

/// Mixtures that are offered together, from the smallest to the largest.
struct MixtureGroup {
  std::string_view title;
  std::span<const Mixture> mixtures;
};

std::span<const MixtureGroup> mixtureGroups();

}  // namespace quantscope::gguf
