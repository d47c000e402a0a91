#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "engine/model/manifest.h"
#include "engine/task.h"
#include "engine/writers/frame.h"

namespace quantscope {

/// The path in an HDF5 file for a tensor of any name. Only very long names can share one.
std::string hdf5PathFor(std::string_view tensor);

/// Lays out one contiguous dataset for each array, whose key is its path, and one for the manifest.
/// An array of a type that we do not know becomes a vector of bytes. Throws FileError or Cancelled.
Frame frameHdf5(std::span<const ArraySpec> arrays, const std::string& manifest,
                const std::filesystem::path& file, Task& task,
                const char* manifestKey = kManifestKey);

}  // namespace quantscope
