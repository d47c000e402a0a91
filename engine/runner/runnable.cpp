#include "engine/runner/runnable.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "engine/analysis/fixed_results.h"
#include "engine/architecture/model_spec.h"
#include "engine/io/json_file.h"

namespace quantscope {
namespace {

bool holdsAnyOf(const PreparedModel& model, std::initializer_list<const char*> names) {
  const std::filesystem::path folder = pathToRun(model);
  std::error_code ignored;
  return std::ranges::any_of(names,
                             [&](const char* name) { return exists(folder / name, ignored); });
}

}  // namespace

std::string whyNotRunnable(const PreparedModel& model) {
  const Catalogue& opened = model.opened().catalogue();
  if (!model.hasWeights()) return "is a saved analysis, which holds no weights to run";
  if (model.fixed && model.fixed->remainder.weightTensors > 0) {
    return "cannot be run: it has weights that cannot be decoded or matched with the original's, "
           "which `compare` lists";
  }
  if (opened.format == "ONNX")
    return "is an ONNX graph, which is run only for its output error on your own samples";
  if (opened.format != "gguf" && specOf(opened).config() == nullptr) {
    return "has no config.json, so its network is not known and cannot be run";
  }
  return {};
}

bool hasTokenizer(const PreparedModel& model) {
  return model.opened().catalogue().format == "gguf" ||
         holdsAnyOf(model, {"tokenizer.json", "tokenizer_config.json", "tokenizer.model",
                            "spiece.model", "vocab.json", "vocab.txt"});
}

bool hasPreprocessor(const PreparedModel& model) {
  return holdsAnyOf(model, {"preprocessor_config.json", "processor_config.json"});
}

bool hasOwnCode(const PreparedModel& model) try {
  const ModelConfig* config = specOf(model.opened().catalogue()).config();
  if (config == nullptr) return false;
  const auto namesCode = [&](const char* name) {
    const std::filesystem::path file = config->path.parent_path() / name;
    std::error_code ignored;
    return exists(file, ignored) && loadJson(file).contains("auto_map");
  };
  return config->values->contains("auto_map") ||
         std::ranges::any_of(std::array{"tokenizer_config.json", "preprocessor_config.json",
                                        "processor_config.json"},
                             namesCode);
} catch (const FileError&) {
  return false;  // Running the model will say what is damaged.
}

std::filesystem::path pathToRun(const PreparedModel& model) {
  const Catalogue& opened = model.opened().catalogue();
  if (const std::string reason = whyNotRunnable(model); !reason.empty()) {
    const bool ofOther =
        model.hasWeights() && model.fixed && model.fixed->remainder.weightTensors > 0;
    throw FileError(ofOther ? model.fixed->other : opened.subject(), reason);
  }
  if (opened.format == "gguf") return absolute(opened.files.front());
  return absolute(specOf(opened).config()->path).parent_path();
}

}  // namespace quantscope
