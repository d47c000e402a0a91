#include "engine/targets/gguf/pooling.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>

#include "engine/errors.h"
#include "engine/readers/shards.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

struct Pooling {
  std::string_view mode;
  std::string_view flag;  ///< As older releases of sentence-transformers write it.
  std::int64_t type = 0;  ///< llama.cpp's number.
};

constexpr Pooling kPoolings[] = {{"mean", "pooling_mode_mean_tokens", 1},
                                 {"cls", "pooling_mode_cls_token", 2},
                                 {"lasttoken", "pooling_mode_lasttoken", 3}};

std::int64_t poolingTypeOf(const Settings& pooling) {
  std::vector<std::string> modes;
  if (const nlohmann::json* named = pooling.find("pooling_mode")) {
    for (const nlohmann::json& mode : *named) {
      modes.push_back(mode.is_string() ? mode.get<std::string>() : mode.dump());
    }
  } else {
    for (const auto& [key, value] : pooling.members().items()) {
      if (key.starts_with("pooling_mode_") && pooling.flag(key.c_str(), false))
        modes.push_back(key);
    }
  }
  if (modes.empty()) modes = {"mean"};
  if (!pooling.flag("include_prompt", true))
    pooling.refuse("it leaves the prompt out of the pooling");
  for (const Pooling& known : kPoolings) {
    if (modes.size() == 1 && (modes[0] == known.mode || modes[0] == known.flag)) return known.type;
  }
  pooling.refuse(fmt::format("it pools by {}, not by the mean, the first or the last token",
                             inQuotes(fmt::format("{}", fmt::join(modes, " and ")))));
}

}  // namespace

bool readPooling(std::string_view architecture, Folder& folder, Metadata& metadata) {
  // sentence-transformers used to save the network in a folder beside its other modules.
  if (folder.path().filename() == "0_Transformer") {
    Folder outer(folder.path() / "..");
    const bool pools = readPooling(architecture, outer, metadata);
    std::ranges::move(outer.filesRead, std::back_inserter(folder.filesRead));
    std::ranges::move(outer.notices, std::back_inserter(folder.notices));
    return pools;
  }
  bool pools = false;
  for (const Settings& module : folder.optionalList("modules.json")) {
    const std::string type = module.text("type");
    // llama.cpp's programs normalize unless they are told not to.
    if (type.ends_with(".Transformer") || type.ends_with(".Normalize")) continue;
    if (!type.ends_with(".Pooling") || pools) {
      throw FileError(module.file(),
                      fmt::format("cannot be converted to GGUF: llama.cpp would not run its module "
                                  "{} in {}; export the model as a folder",
                                  inQuotes(type), inQuotes(module.text("path", ""))));
    }
    const std::filesystem::path name = std::filesystem::path(module.text("path")) / "config.json";
    companionPath(module.file(), name);
    metadata.setCount(fmt::format("{}.pooling_type", architecture),
                      poolingTypeOf(folder.required(name.c_str())));
    pools = true;
  }
  if (!pools) return false;
  const Settings settings = folder.optional("config_sentence_transformers.json");
  const std::string name = settings.text("default_prompt_name", "");
  const std::string prompt = name.empty() ? "" : settings.part("prompts").text(name.c_str(), "");
  if (!prompt.empty()) {
    folder.notices.push_back(
        fmt::format("a GGUF holds no default prompt; put {} before each text", inQuotes(prompt)));
  }
  return true;
}

}  // namespace quantscope::gguf
