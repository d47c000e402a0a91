#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "engine/model/model.h"

namespace quantscope {

/// Whether the tensor is of a part whose layers are named like the decoder's, as a vision tower.
bool isBesideDecoder(std::string_view name);

/// Which tensor gives the logits: the head, or where none is stored the embedding that is tied to
/// it. Of several embeddings, that is a calibrated one, then the decoder's, and an encoder's last.
/// The order of the tensors does not matter.
std::optional<std::size_t> headAmong(std::span<const TensorInfo* const> tensors);

}  // namespace quantscope
