#include "engine/targets/folder/mlx_lm.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/architecture/hyperparameters.h"
#include "engine/targets/folder/older_settings.h"

namespace quantscope {
namespace {

/// What its code for a family leaves out.
struct MlxLmFamily {
  std::string_view modelType;
  bool lacksWindow = false;
  bool lacksRopeScaling = false;
  bool isMultimodal = false;  ///< It runs the text model.
};

constexpr MlxLmFamily kMlxLmFamilies[] = {
    {.modelType = "gemma2", .lacksWindow = true, .lacksRopeScaling = true},
    {.modelType = "gemma3_text"},
    {.modelType = "gpt_oss"},
    {.modelType = "granite"},
    {.modelType = "granitemoe"},
    {.modelType = "llama"},
    {.modelType = "llama4", .isMultimodal = true},
    {.modelType = "mistral", .lacksWindow = true},
    {.modelType = "mixtral", .lacksWindow = true, .lacksRopeScaling = true},
    {.modelType = "olmo2"},
    {.modelType = "olmoe"},
    {.modelType = "phi3", .lacksWindow = true},
    {.modelType = "qwen2", .lacksWindow = true},
    {.modelType = "qwen2_moe", .lacksWindow = true, .lacksRopeScaling = true},
    {.modelType = "qwen3", .lacksWindow = true},
    {.modelType = "qwen3_moe", .lacksWindow = true, .lacksRopeScaling = true},
    {.modelType = "qwen3_vl_moe", .lacksRopeScaling = true, .isMultimodal = true},
    {.modelType = "smollm3"}};

const MlxLmFamily* mlxLmFamilyOf(const ModelConfig& config) {
  const auto* const row =
      std::ranges::find(kMlxLmFamilies, config.modelType, &MlxLmFamily::modelType);
  return row == std::end(kMlxLmFamilies) ? nullptr : row;
}

/// Empty for the plain rope.
std::string ropeScalingOf(const nlohmann::json& settings) {
  for (const char* path :
       {"/rope_scaling/rope_type", "/rope_scaling/type", "/rope_parameters/rope_type"}) {
    const nlohmann::json type = settingAt(settings, path);
    if (type.is_string() && type != "default" && type != "mrope") return type.get<std::string>();
  }
  return {};
}

/// Zero unless some layer sees fewer tokens than a text may have.
std::int64_t slidingWindowOf(const nlohmann::json& settings, std::string_view modelType) {
  const nlohmann::json types = settingAt(settings, "/layer_types");
  const bool slides =
      types.is_array()
          ? std::count(types.begin(), types.end(), "sliding_attention") > 0
          : !modelType.starts_with("qwen") || settingAt(settings, "/use_sliding_window") == true;
  const nlohmann::json window = settingAt(settings, "/sliding_window");
  const nlohmann::json longest = settingAt(settings, "/max_position_embeddings");
  if (!slides || !window.is_number_integer() || (longest.is_number() && window >= longest))
    return 0;
  return window.get<std::int64_t>();
}

}  // namespace

bool isKnownToMlxLm(const ModelConfig& config) {
  const MlxLmFamily* family = mlxLmFamilyOf(config);
  return family != nullptr && (family->isMultimodal || config.isCausalLm());
}

std::string mlxLmDepartureFrom(const ModelConfig& config) {
  const MlxLmFamily* family = mlxLmFamilyOf(config);
  if (family == nullptr) return {};
  const nlohmann::json settings = decoderSettingsOf(*config.values);
  const std::string scaling = ropeScalingOf(settings);
  if (family->lacksRopeScaling && !scaling.empty())
    return "does not apply the rope scaling of this family";
  if (scaling == "longrope" || scaling == "su")
    return "takes the rope for long texts, however short the text";

  // Its Mistral slides where `layer_types` says so, but fails unless one layer does not.
  const nlohmann::json types = settingAt(settings, "/layer_types");
  if (config.modelType == "mistral" && types.is_array() &&
      std::count(types.begin(), types.end(), "full_attention") > 0) {
    return {};
  }
  const std::int64_t window = slidingWindowOf(settings, config.modelType);
  if (!family->lacksWindow || window <= 0) return {};
  return fmt::format("ignores the sliding window of this family, which matters beyond {} tokens",
                     window);
}

}  // namespace quantscope
