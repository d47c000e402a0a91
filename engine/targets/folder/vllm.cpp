// What vLLM loads. `./run interop vllm` tries every class and every kind of scheme allowed here.

#include "engine/targets/folder/vllm.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "engine/analysis/assignment.h"
#include "engine/architecture/hyperparameters.h"
#include "engine/architecture/model_spec.h"
#include "engine/text.h"
#include "kernels/families/scaled_blocks/w8a8.h"
#include "kernels/families/zero_points/zero_points.h"

namespace quantscope {
namespace {

struct VllmClasses {
  const char* names;  ///< Each is a model_type and the class in `architectures`.
  /// vLLM looks for some of its layers under names that no list in a config has.
  bool oneScheme = false;
  /// Published checkpoints have these and vLLM relies on them, but transformers does not.
  const char* setting = nullptr;
  std::string_view tensorPrefix;
};

constexpr VllmClasses kVllmClasses[] = {
    {.names = R"(
       apertus:ApertusForCausalLM arcee:ArceeForCausalLM cohere:CohereForCausalLM
       cohere2:Cohere2ForCausalLM cohere2_moe:Cohere2MoeForCausalLM
       deepseek_v2:DeepseekV2ForCausalLM ernie4_5:Ernie4_5ForCausalLM exaone4:Exaone4ForCausalLM
       exaone4_5:Exaone4_5_ForConditionalGeneration gemma:GemmaForCausalLM
       gemma2:Gemma2ForCausalLM gemma3_text:Gemma3ForCausalLM glm:GlmForCausalLM
       glm4:Glm4ForCausalLM granite:GraniteForCausalLM granitemoe:GraniteMoeForCausalLM
       granitemoeshared:GraniteMoeSharedForCausalLM hyperclovax:HyperCLOVAXForCausalLM
       idefics3:Idefics3ForConditionalGeneration jais2:Jais2ForCausalLM llama:LlamaForCausalLM
       llama4_text:Llama4ForCausalLM mamba2:Mamba2ForCausalLM mistral:MistralForCausalLM
       mixtral:MixtralForCausalLM nemotron:NemotronForCausalLM nemotron_h:NemotronHForCausalLM
       olmo:OlmoForCausalLM olmo2:Olmo2ForCausalLM olmo3:Olmo3ForCausalLM olmoe:OlmoeForCausalLM
       opt:OPTForCausalLM phi:PhiForCausalLM phi3:Phi3ForCausalLM qwen2:Qwen2ForCausalLM
       qwen2_5_vl:Qwen2_5_VLForConditionalGeneration qwen2_moe:Qwen2MoeForCausalLM
       qwen2_vl:Qwen2VLForConditionalGeneration qwen3:Qwen3ForCausalLM
       qwen3_5:Qwen3_5ForConditionalGeneration qwen3_5_moe:Qwen3_5MoeForConditionalGeneration
       qwen3_moe:Qwen3MoeForCausalLM qwen3_next:Qwen3NextForCausalLM
       qwen3_vl:Qwen3VLForConditionalGeneration seed_oss:SeedOssForCausalLM
       smollm3:SmolLM3ForCausalLM smolvlm:SmolVLMForConditionalGeneration
       starcoder2:Starcoder2ForCausalLM)"},
    {.names = R"(
       falcon_h1:FalconH1ForCausalLM gemma4_text:Gemma4ForCausalLM gpt_oss:GptOssForCausalLM
       gptj:GPTJForCausalLM granitemoehybrid:GraniteMoeHybridForCausalLM
       minicpm3:MiniCPM3ForCausalLM stablelm:StableLmForCausalLM)",
     .oneScheme = true},
    {.names = "deepseek_v3:DeepseekV3ForCausalLM", .setting = "topk_method"},
    {.names = "gemma3:Gemma3ForConditionalGeneration",
     .tensorPrefix = "vision_tower.vision_model."},
    {.names = "glm4_moe:Glm4MoeForCausalLM", .setting = "head_dim"},
    {.names = "qwen3_vl_moe:Qwen3VLMoeForConditionalGeneration", .setting = "norm_topk_prob"},
};

const VllmClasses* vllmRowOf(const ModelConfig& config) {
  const std::string wanted = config.modelType + ":" + config.className;
  for (const VllmClasses& row : kVllmClasses) {
    std::istringstream names(row.names);
    for (std::string name; names >> name;) {
      if (name == wanted) return &row;
    }
  }
  return nullptr;
}

bool hasSidesOf(const TensorInfo& tensor, std::int64_t multiple) {
  return std::ranges::all_of(tensor.shape, [&](std::int64_t side) { return side % multiple == 0; });
}

std::string whyNoKernel(const Scheme& scheme, const TensorInfo& tensor, const ModelConfig& config) {
  const std::string_view type = scheme.type->name;
  if (hasZeroPoints(scheme) || quantizesInputs(scheme))
    return "it has not been tried with zero points or quantized inputs";
  if (type == "mxfp4" && config.type != DataType::BF16) return "it runs mxfp4 only in bfloat16";
  if (scheme.grouping == Grouping::Tile) return "it fails on FP8 tiles without FP8 activations";
  if (type == "fp8_e4m3" && !hasSidesOf(tensor, 32))
    return "it needs the sides of FP8 layers to be multiples of 32";
  const int block = scheme.blockSize;
  if (type.starts_with("int") && block != 0 && block != 32 && block != 64 && block != 128) {
    return "its integer kernels take blocks of 32, 64 or 128, or whole rows";
  }
  return {};
}

std::string whyNoExpertKernel(const Scheme& scheme, const TensorInfo& tensor) {
  if (!suitsVllmExperts(scheme)) return "it needs routed experts in blocks, and not in FP8";
  // Such a folder loads, and then gives wrong logits.
  if (tensor.shape.back() == scheme.blockSize)
    return "it misreads routed experts whose rows are one block";
  const std::int64_t tile = scheme.type->name == "mxfp4" ? 256 : 64;
  if (hasSidesOf(tensor, tile)) return {};
  return fmt::format("it needs the sides of such routed experts to be multiples of {}", tile);
}

std::string whyNotThisCheckpoint(const VllmClasses& row, const Model& model,
                                 const ModelConfig& config) {
  if (row.setting != nullptr && !decoderSettingsOf(*config.values).contains(row.setting)) {
    return fmt::format("it needs {} in config.json", row.setting);
  }
  const auto hasPrefix = [&](const TensorInfo& any) {
    return any.name.starts_with(row.tensorPrefix);
  };
  if (std::ranges::any_of(model.tensors(), hasPrefix)) return {};
  return fmt::format("it needs tensors under {}", inQuotes(row.tensorPrefix));
}

}  // namespace

bool suitsVllmExperts(const Scheme& scheme) { return scheme.grouping == Grouping::Block; }

std::string whyNoVllmExpert(const Scheme& scheme, std::span<const std::int64_t> shape,
                            const ModelConfig& config) {
  const TensorInfo matrix{.shape = {shape.begin(), shape.end()}};
  const std::string why = whyNoKernel(scheme, matrix, config);
  return why.empty() ? whyNoExpertKernel(scheme, matrix) : why;
}

std::string whyNotInVllm(const Model& prepared, std::span<const ResultPointer> results) {
  const ModelSpec& spec = specOf(prepared.catalogue());
  const ModelConfig* config = spec.config();
  const VllmClasses* row = config != nullptr ? vllmRowOf(*config) : nullptr;
  if (row == nullptr) return "it is not known to load this architecture quantized";
  if (std::string why = whyNotThisCheckpoint(*row, prepared, *config); !why.empty()) return why;

  const OptionalScheme* first = nullptr;
  for (const ResultPointer& result : results) {
    const TensorInfo& tensor = prepared.tensors()[result->tensor];
    const TensorSpec own = spec.of(tensor.name);
    const OptionalScheme& scheme = result->assignment.scheme;
    if (scheme && tensor.shape.size() == 3) {  // A stack, whose gate and up projections it parts.
      const std::int64_t parts =
          tensor.name.ends_with("down_proj") || tensor.name.ends_with("output_linear.weight") ? 1
                                                                                              : 2;
      std::string why =
          whyNoVllmExpert(*scheme, std::array{tensor.shape[1] / parts, tensor.shape[2]}, *config);
      if (!why.empty()) return why;
    }
    if (!scheme && config->modelType == "qwen3_vl_moe" && !own.inputsFirst &&
        tensor.name.ends_with(".experts.down_proj")) {
      return "it loads these experts unquantized only with their inputs first, as they were "
             "published";
    }
    if (!own.whyFloat.empty() || (!scheme && tensor.name == spec.head())) continue;
    if (tensor.name == spec.head()) return "it does not find a quantized output head";
    if (first == nullptr) first = &scheme;
    if (row->oneScheme && !storedAlike(*first, scheme)) {
      return "it loads this architecture only with all linear layers in one scheme";
    }
    if (!scheme) continue;
    std::string why = whyNoKernel(*scheme, tensor, *config);
    if (why.empty() && own.place.expert) why = whyNoExpertKernel(*scheme, tensor);
    if (!why.empty()) return why;
  }
  return {};
}

}  // namespace quantscope
