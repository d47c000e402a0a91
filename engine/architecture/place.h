#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quantscope {

/// The job of a tensor in a transformer.
enum class LayerRole {
  Embedding,
  Query,
  Key,
  Value,
  QueryKeyValue,
  AttentionOutput,
  Gate,
  Up,
  GateUp,
  Down,
  Router,
  Head,
  Other
};

/// Where a tensor lies in a transformer, as far as its name tells.
struct Place {
  LayerRole role = LayerRole::Other;
  std::optional<int> depth;   ///< The first number in the name.
  bool inExperts = false;     ///< Of one routed expert, or of all of them stacked.
  std::optional<int> expert;  ///< Which, where each has tensors of its own.
};

/// Knows the names of transformers and of GGUF. A bias has the place of its weight.
Place placeOf(std::string_view name);

/// As "q", "down" or "embedding".
std::string_view toString(LayerRole role);

/// llama.cpp's name for a decoder's tensor, as "blk.3.attn_q.weight", or nothing if it is not
/// known. The tensors of single experts all give the name of their stack. A GGUF name gives itself.
std::optional<std::string> ggufNameOf(std::string_view name);

}  // namespace quantscope
