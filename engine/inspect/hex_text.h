#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/inspect/code_reader.h"
#include "engine/model/model.h"

namespace quantscope {

// Hex text is a packed tensor's planes one after another, two digits to a byte, the high one first.
// For a scheme of one plane that is what Uni-Quant's decoder takes.

std::string toHex(std::span<const std::byte> bytes);

/// A model of one float32 tensor, named after the file, with the values that `mode` reads from it.
/// Digits may be of either case, with white space anywhere. Throws SchemeError if `scheme` cannot
/// hold `shape` or be read in `mode`, and FileError if the text does not fit them.
std::shared_ptr<const Model> openHexText(const std::filesystem::path& file, const Scheme& scheme,
                                         std::vector<std::int64_t> shape, ReadingMode mode = {});

}  // namespace quantscope
