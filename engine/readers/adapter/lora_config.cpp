#include "engine/readers/adapter/lora_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <regex>
#include <utility>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// std::regex recurses for each character.
constexpr std::size_t kLongestPattern = 1000;

/// PEFT names each variant of LoRA "use_NAME" or "NAME_config", so unknown ones are caught too.
bool changesTheFormula(const std::string& key) {
  constexpr std::string_view kHarmless[] = {"use_rslora", "use_dora", "eva_config",
                                            "runtime_config", "megatron_config"};
  constexpr std::string_view kOthers[] = {"layer_replication", "alora_invocation_tokens",
                                          "target_parameters", "trainable_token_indices"};
  return std::ranges::count(kOthers, key) > 0 ||
         ((key.starts_with("use_") || key.ends_with("_config")) &&
          std::ranges::count(kHarmless, key) == 0);
}

}  // namespace

LoraConfig::LoraConfig(std::filesystem::path path)
    : path_(std::move(path)), values_(std::make_shared<const nlohmann::json>(loadJson(path_))) {
  const JsonFields fields(*values_, path_, "it");
  if (const std::string& type = fields.text("peft_type"); type != "LORA") {
    refuse(fmt::format("its peft_type is {}, not LORA", inQuotes(type)));
  }
  for (const auto& [key, value] : values_->items()) {
    if (changesTheFormula(key) && !value.empty() && value != false) refuse("it sets " + key);
  }
  // PiSSA, OLoRA and others take their start out of the base weights, again at every loading.
  const nlohmann::json start = values_->value("init_lora_weights", nlohmann::json());
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal") {
    refuse(fmt::format("its init_lora_weights is {}, which changes the base weights",
                       inQuotes(start.get<std::string>())));
  }
}

double LoraConfig::alphaOf(const std::string& module) const {
  constexpr double kUsualAlpha = 8;
  const JsonFields fields(*values_, path_, "it");
  std::optional<double> alpha;
  if (fields.has("alpha_pattern")) {
    const nlohmann::json& patterns = fields.object("alpha_pattern");
    for (const auto& [pattern, value] : patterns.items()) {
      if (std::max(pattern.size(), module.size()) > kLongestPattern) {
        refuse("its alpha_pattern or the name of a module is too long");
      }
      try {
        if (!std::regex_match(module, std::regex("(.*\\.)?(" + pattern + ")"))) continue;
      } catch (const std::regex_error&) {
        refuse("its alpha_pattern has an expression that only Python reads: " + inQuotes(pattern));
      }
      const double own = JsonFields(patterns, path_, "its alpha_pattern").number(pattern.c_str());
      if (alpha && *alpha != own)
        refuse("its alpha_pattern has two values for " + inQuotes(module));
      alpha = own;
    }
  }
  if (alpha) return *alpha;
  return fields.has("lora_alpha") ? fields.number("lora_alpha") : kUsualAlpha;
}

double LoraConfig::scalingOf(const std::string& module, std::int64_t rank) const {
  const auto divisor = static_cast<double>(rank);
  return alphaOf(module) / (flag("use_rslora") ? std::sqrt(divisor) : divisor);
}

bool LoraConfig::savesWhole(std::string_view module) const {
  const JsonFields fields(*values_, path_, "it");
  return fields.has("modules_to_save") &&
         std::ranges::any_of(fields.list("modules_to_save"), [&](const nlohmann::json& end) {
           return end.is_string() && module.ends_with(end.get_ref<const std::string&>());
         });
}

bool LoraConfig::flag(const char* key) const {
  const JsonFields fields(*values_, path_, "it");
  return fields.has(key) && fields.flag(key);
}

void LoraConfig::refuse(const std::string& cause) const {
  throw FileError(path_, fmt::format("is an adapter that cannot be merged here: {}; merge it with "
                                     "PEFT's merge_and_unload(), or move it out of the folder to "
                                     "open the base model alone",
                                     cause));
}

}  // namespace quantscope
