#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/model.h"

namespace quantscope {

/// The metadata entry in safetensors, and the dataset in HDF5, that holds the manifest.
constexpr const char* kManifestKey = "quantscope";
constexpr int kContainerVersion = 2;

/// What our container says about itself, the same in both of its forms. docs/file-formats.md is the
/// specification.
struct Manifest {
  struct Entry {
    TensorInfo tensor;                ///< Parsing leaves `storedBytes` to the caller.
    std::vector<std::string> arrays;  ///< The key of each plane, or the one key of a kept tensor.
  };

  std::map<std::string, std::string> metadata;
  std::vector<Entry> entries;
};

/// Throws FileError, naming `file`, if a name or the metadata is not UTF-8.
std::string writeManifest(const Manifest& manifest, const std::filesystem::path& file);

/// Throws FileError for a manifest that is damaged or from a newer version.
Manifest parseManifest(std::string_view text, const std::filesystem::path& file);

DataType dataTypeOf(PlaneType type);

}  // namespace quantscope
