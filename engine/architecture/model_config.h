#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "engine/data_type.h"

namespace quantscope {

/// The config.json of a model folder.
struct ModelConfig {
  /// JSON text by key, which is "text_config/dtype" for a member of a member. An empty text removes
  /// the member.
  using Changes = std::map<std::string, std::string>;

  std::filesystem::path path;
  std::string text;
  /// An object. Python's NaN and Infinity, which JSON lacks, are strings in it.
  std::shared_ptr<const nlohmann::json> values;
  bool describesModel = false;  ///< Many other programs have a config.json too.
  std::string modelType;
  std::string className;         ///< The first of its `architectures`.
  std::optional<DataType> type;  ///< To which transformers casts what it loads.
  std::optional<bool> tiesEmbeddings;
  bool quantized = false;

  /// Whether its class has a head that predicts the next token.
  bool isCausalLm() const;

  /// Where a loader looks for the quantization_config, as keys of Changes.
  std::vector<std::string> quantizationKeys() const;

  /// Throws FileError if the runtime has to transform activations, which no export tells it to.
  /// Transforms that apply only to weights are in the weights already.
  void requireNoRotations() const;

  /// The text, untouched if there are no changes.
  std::string with(const Changes& changes) const;
};

/// Other formats than these name their tensors in ways that no config beside them describes.
bool mayHaveConfig(std::string_view format);

/// Throws FileError.
ModelConfig loadModelConfig(const std::filesystem::path& path);

/// The config of the model whose weights or index are `file`. A file with a name of its own may lie
/// among anything, so the config beside it counts only if it describes a model. Throws FileError.
std::optional<ModelConfig> configBeside(const std::filesystem::path& file);

}  // namespace quantscope
