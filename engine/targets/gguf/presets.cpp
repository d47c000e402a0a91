#include "engine/targets/gguf/presets.h"

namespace quantscope {

std::span<const std::string_view> presetNames() { return {}; }

bool isPreset(std::string_view /*name*/) { return false; }

Recipe presetRecipe(std::string_view /*name*/, const Model& /*model*/) { return {}; }

}  // namespace quantscope
