#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "engine/targets/folder/source_folder.h"

namespace quantscope {

/// The setting at a JSON pointer, or null.
nlohmann::json settingAt(const nlohmann::json& config, const std::string& path);

/// For runtimes that read config.json without transformers. They know some settings only by their
/// names from before transformers 5, and take defaults of their own where the config is silent.
ModelConfig::Changes spelledOutSettingsOf(const SourceFolder& source);

}  // namespace quantscope
