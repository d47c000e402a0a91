#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/model/contents.h"

namespace quantscope {

/// Tensors that belong together but do not fit each other. They stay as they are stored.
class Misfit : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// How config.json says that some of the weights are quantized. Zero where it does not say.
struct DeclaredQuantization {
  int bits = 0;
  std::int64_t tileRows = 0;  ///< Of the weights that share a scale.
  std::int64_t tileColumns = 0;
};

/// The tensors of a model, while those that make up one quantized weight are being joined.
class Checkpoint {
 public:
  Checkpoint(Contents& contents, std::filesystem::path folder);

  /// Null if there is none, or it has become part of another.
  StoredTensor* find(const std::string& name) const;

  /// Throws Misfit if there is none.
  StoredTensor& require(const std::string& name) const;

  /// What the shapes alone cannot tell. Empty if there is no usable config.json.
  const std::vector<DeclaredQuantization>& declared();

  /// As config.json has it, or empty.
  const std::string& modelType();

  /// Puts `joined` in the place of `parts`, with the sum of their sizes. Nulls are passed over.
  void replace(const std::vector<StoredTensor*>& parts, StoredTensor joined);

  /// Removes the parts that were replaced. No member may be called afterwards.
  void finish();

  const std::filesystem::path& folder() const { return folder_; }

 private:
  Contents& contents_;
  std::filesystem::path folder_;
  std::unordered_map<std::string, StoredTensor*> byName_;
  std::vector<bool> replaced_;
  std::optional<std::vector<DeclaredQuantization>> declared_;
  std::string modelType_;
};

/// Throws Misfit unless the tensor has that type and that many elements.
void requireArray(const StoredTensor& tensor, DataType type, std::int64_t elements);

/// Throws Misfit for a tensor that is not what it should be.
[[noreturn]] void refuse(const StoredTensor& tensor);

}  // namespace quantscope
