#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/io/byte_source.h"
#include "engine/model/model.h"

namespace quantscope {

/// A tensor and where its bytes come from.
struct StoredTensor {
  TensorInfo info;
  Extent values;               ///< What Model::read gives.
  std::vector<Extent> planes;  ///< What Model::readPlane gives, for a packed tensor.
};

/// What a reader finds in a file, in any order. The contents of shards simply add up.
struct Contents {
  std::string format;
  std::vector<std::filesystem::path> files;
  std::map<std::string, std::string> metadata;
  std::vector<StoredTensor> tensors;
  std::shared_ptr<const ModelSpec> spec;  ///< Set once the tensors of all shards are there.
  std::vector<std::string> notices;       ///< What opening has to tell the user.
};

/// Throws FileError if the shape is beyond the limits. After it, `elements()` cannot overflow.
void checkShape(const TensorInfo& tensor, const std::filesystem::path& file);

/// Throws FileError if `count` tensors are beyond the limit.
void checkTensorCount(std::size_t count, const std::filesystem::path& file);

/// Adds `part` to `all`. Throws FileError, naming `owner`, beyond the limit on tensors.
void append(Contents part, Contents& all, const std::filesystem::path& owner);

/// Sorts the tensors by name and makes them a model, with the rest of `heading`.
/// Throws FileError if a name repeats or the model is beyond the limits.
std::shared_ptr<const Model> makeModel(Catalogue heading, Contents contents);

/// The reverse of makeModel: tensors that read from `model` and keep it alive.
Contents contentsOf(const std::shared_ptr<const Model>& model);

}  // namespace quantscope
