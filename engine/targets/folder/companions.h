#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/io/byte_source.h"

namespace quantscope {

/// A file that goes with a model's weights.
struct Companion {
  std::string name;  ///< Within the folder.
  Extent bytes;
};

/// Whether a file of this name, config.json too, would belong to the model beside it.
bool isCompanionName(const std::string& fileName);

/// The configs, tokenizer files, chat templates and licences in a model's folder, by name, but for
/// config.json itself. `withCode` adds the Python files. Throws FileError.
std::vector<Companion> companionsIn(const std::filesystem::path& folder, bool withCode);

}  // namespace quantscope
