#pragma once

#include <filesystem>
#include <string>

#include "engine/model/contents.h"

namespace quantscope {

/// Joins the codes and scales of a quantized checkpoint into the weights that they stand for. Codes
/// that cannot be decoded stay as they are, marked as BareCodes. `file` is the weights or their
/// index.
void joinQuantizedWeights(Contents& contents, const std::filesystem::path& file);

/// Whether some checkpoints of this `quant_method` are decoded.
bool isDecodedMethod(const std::string& method);

}  // namespace quantscope
