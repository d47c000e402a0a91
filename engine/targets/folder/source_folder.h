#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/architecture/model_config.h"
#include "engine/model/model.h"
#include "engine/targets/folder/companions.h"
#include "engine/targets/folder/expert_stacks.h"
#include "engine/task.h"

namespace quantscope {

/// A model as an unquantized Hugging Face folder would hold it.
struct SourceFolder {
  /// Quantized tensors are decoded, and tied ones appear once. Its files include the companions.
  /// A tensor whose name a wrapper has changed has its own as `exportName`.
  std::shared_ptr<const Model> model;
  DataType type = DataType::F32;  ///< In which a runtime loads it: F32, F16 or BF16.
  std::string stem = "model";     ///< Of the weight files' names.
  std::optional<ModelConfig> config;
  ModelConfig::Changes configChanges;  ///< That make the config describe `model`.
  std::vector<Companion> companions;
  std::vector<TensorInfo> sideTensors;  ///< In companions that hold weights.
  std::vector<std::string> notices;
  ExpertStacks stacks;  ///< Those that the format takes in pieces.
};

/// Why a model cannot become one folder, or nothing.
std::string folderRefusal(const Catalogue& model);

/// Throws FileError or Cancelled.
SourceFolder openSourceFolder(const std::shared_ptr<const Model>& source, Task& task,
                              std::span<const ExpertForm> expertForms = {});

}  // namespace quantscope
