#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "engine/architecture/model_config.h"
#include "engine/model/contents.h"

namespace quantscope {

/// Tensors that belong together but do not fit each other. They stay as they are stored.
class Undecodable : public std::runtime_error {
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
  /// `file` is the weights or their index.
  Checkpoint(Contents& contents, std::filesystem::path file);

  /// The tensors that have not become part of another, by name.
  const std::map<std::string, StoredTensor*>& unclaimed() const { return byName_; }

  /// Null if there is none, or it has become part of another.
  StoredTensor* find(const std::string& name) const;

  /// Throws Undecodable if there is none.
  StoredTensor& require(const std::string& name) const;

  /// What the shapes alone cannot tell. Empty if there is no usable config.json.
  const std::vector<DeclaredQuantization>& declared();

  bool isDeclaredQuantized();

  /// Null if there is none, or it is damaged.
  const ModelConfig* config();

  /// The object in config.json that says how, which may be empty.
  const nlohmann::json& settings();

  /// Its `quant_method`, or "mlx", which gives none. Empty where there is no config.json.
  const std::string& method();

  /// Throws Undecodable if config.json is damaged, or names another method than one of those in
  /// `known`, which has a space on either side of each.
  void requireMethodAmong(std::string_view known);

  /// Puts `joined` in the place of `parts`, with the sum of their sizes. Nulls are passed over.
  void replace(const std::vector<StoredTensor*>& parts, StoredTensor joined);

  /// Removes the parts that were replaced. No member may be called afterwards.
  void finish();

  std::filesystem::path folder() const {
    return file_.has_parent_path() ? file_.parent_path() : ".";
  }

 private:
  /// The first time only, so that a model without codes does not depend on it.
  void readConfig();

  Contents& contents_;
  std::filesystem::path file_;
  std::map<std::string, StoredTensor*> byName_;
  std::vector<bool> replaced_;
  std::optional<std::vector<DeclaredQuantization>> declared_;
  std::optional<ModelConfig> config_;
  bool configIsDamaged_ = false;
  const nlohmann::json* settings_ = nullptr;
  std::string method_;
};

/// Throws Undecodable unless the tensor has that type and that many elements.
void requireArray(const StoredTensor& tensor, DataType type, std::int64_t elements);

/// Throws Undecodable for a tensor that is not what it should be.
[[noreturn]] void refuse(const StoredTensor& tensor);

}  // namespace quantscope
