#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "engine/model/data_type.h"

namespace quantscope {

/// The config.json of a model folder.
struct ModelConfig {
  /// JSON text by key. An empty text removes the member.
  using Changes = std::map<std::string, std::string>;

  std::filesystem::path path;
  std::string text;
  bool describesModel = false;  ///< Many other programs have a config.json too.
  std::string modelType;
  std::optional<DataType> type;  ///< To which transformers casts what it loads.
  std::optional<bool> tiesEmbeddings;
  bool quantized = false;
  bool multimodal = false;
  bool hasOwnCode = false;

  /// The text, untouched if there are no changes.
  std::string with(const Changes& changes) const;
};

/// Throws FileError.
ModelConfig loadModelConfig(const std::filesystem::path& path);

}  // namespace quantscope
