#pragma once

#include <filesystem>
#include <map>
#include <span>

#include "engine/writers/frame.h"

namespace quantscope {

/// The one key that no array can have.
constexpr const char* kSafetensorsMetadataKey = "__metadata__";

/// An array of a type that the format lacks becomes a vector of bytes. Throws FileError.
Frame frameSafetensors(std::span<const ArraySpec> arrays,
                       const std::map<std::string, std::string>& metadata,
                       const std::filesystem::path& file);

}  // namespace quantscope
