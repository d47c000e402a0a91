#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>

namespace quantscope {

/// The files in a model's folder that its own code consists of: the Python modules that the configs
/// name under `auto_map`, `custom_pipelines` or as a module of sentence-transformers, all that
/// these import relatively, and the vocabularies that their tokenizers declare. `configs` are JSON
/// texts. Throws FileError.
std::set<std::string> ownCodeIn(const std::filesystem::path& folder,
                                std::span<const std::string> configs);

}  // namespace quantscope
