#pragma once

#include <filesystem>
#include <memory>

#include "engine/model/contents.h"

namespace quantscope {

struct FoundModel {
  Catalogue heading;
  Contents contents;
};

/// Reads the headers of a file, a shard index, a model folder or `org/name` in the Hugging Face
/// cache. Throws FileError.
FoundModel findModel(const std::filesystem::path& path);

/// Throws FileError.
std::shared_ptr<const Model> openWeights(FoundModel found);

}  // namespace quantscope
