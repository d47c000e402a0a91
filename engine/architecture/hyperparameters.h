#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace quantscope {

/// What the code of a family supplies for the settings that its config.json leaves out, by
/// `model_type`. An object, which is empty for an unknown family.
const nlohmann::json& defaultsOf(std::string_view modelType);

/// What llama.cpp supplies for a GGUF of this architecture, by the keys after its name.
const nlohmann::json& ggufDefaultsOf(std::string_view architecture);

/// The object `config` with the defaults of its own `model_type`. A null member stays null.
nlohmann::json withDefaults(nlohmann::json config);

/// The settings of the model that generates text, with its defaults. Models that also see or hear
/// describe it in a part of their config.
nlohmann::json decoderSettingsOf(const nlohmann::json& config);

}  // namespace quantscope
