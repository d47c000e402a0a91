#include <fmt/core.h>

#include <algorithm>

#include "engine/architecture/model_spec.h"
#include "engine/errors.h"
#include "engine/targets/gguf/architecture.h"
#include "engine/targets/gguf/arrangement.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/gguf/settings.h"
#include "engine/targets/gguf/tensor_rules.h"
#include "engine/targets/rows.h"

namespace quantscope {
namespace {

bool isGguf(const Catalogue& model) { return model.format == "gguf"; }

std::string refusalOf(const Scheme& scheme) {
  if (scheme.has(Flag::Scaled)) return "not every graph of llama.cpp applies a tensor scale";
  return gguf::typeOf(scheme) ? "" : "ggml has no tensor type with this layout";
}

bool hasConvertibleType(const Catalogue& model) {
  try {
    const ModelConfig* config = specOf(model).config();
    return config != nullptr && gguf::isConvertible(config->modelType);
  } catch (const FileError&) {
    return false;  // Arranging reports it, if the tensors' names lead that far.
  }
}

/// Only the folder's files can tell for sure.
std::string modelRefusalOf(const Catalogue& model) {
  const auto isOfDecoder = [&](const TensorInfo& tensor) {
    const TensorSpec own = specOf(model).of(tensor.name);
    return own.place.depth == 0 && !own.place.inExperts && !own.besideDecoder &&
           (own.place.role == LayerRole::Gate ||
            (own.place.role == LayerRole::QueryKeyValue && own.inputsFirst));
  };
  if (isGguf(model) || hasConvertibleType(model)) return {};
  if (!model.files.empty() && std::ranges::any_of(model.tensors, isOfDecoder)) return {};
  return fmt::format(
      "is neither a GGUF file nor a Hugging Face folder of an architecture that Quantscope "
      "converts; if llama.cpp runs this model, {}",
      gguf::kWorkaround);
}

Arranged arrange(const std::shared_ptr<const Model>& source, Task& task) {
  Arranged arranged =
      isGguf(source->catalogue()) ? gguf::arrangeGguf(source) : gguf::arrangeFolder(source, task);
  if (std::ranges::any_of(source->tensors(), [](const TensorInfo& tensor) {
        return tensor.packed || tensor.dequantized;
      })) {
    arranged.notices.emplace_back(
        "the model is quantized already, so the errors shown come on top of those it has; its "
        "16-bit original gives a better file");
  }
  return arranged;
}

}  // namespace

Target ggufTarget() {
  return {.name = "gguf",
          .extension = ".gguf",
          .summary = "One file with the weights, hyperparameters and tokenizer",
          .runtimes = "llama.cpp",
          .candidates = {"q4_k", "q2_k", "q3_k", "iq4_xs", "iq4_nl", "q4_0:search", "q4_1:search",
                         "q5_k", "q5_0:search", "q5_1:search", "q6_k", "q8_0:search", "f16"},
          .smallCandidates = {"iq3_s", "iq3_xxs", "iq2_s", "iq2_xs", "iq2_xxs", "iq1_m", "tq1_0",
                              "iq1_s", "q1_0"},
          .refusal = refusalOf,
          .modelRefusal = modelRefusalOf,
          .arrange = arrange,
          .presets = presetNames(),
          .presetRecipe = presetRecipe,
          .rivalPresets = {"IQ1_M", "IQ2_XXS", "IQ2_M", "IQ3_XXS", "IQ3_M", "Q3_K_M", "IQ4_XS",
                           "Q4_K_S", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"}};
}

}  // namespace quantscope
