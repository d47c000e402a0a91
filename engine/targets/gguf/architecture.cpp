#include "engine/targets/gguf/architecture.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "engine/text.h"

namespace quantscope::gguf {
namespace {

/// How a relative of Llama differs from the others.
struct LlamaVariant {
  std::string_view name;  ///< Both the model_type and the general.architecture.
  bool pairsNeighbours = false;
  bool mayHaveBiases = false;  ///< Where the config asks for them.
  bool hasQkvBiases = false;
  bool normsHeads = false;
  bool maySlide = false;  ///< Whether its code heeds a sliding window.
};

constexpr LlamaVariant kRelatives[] = {
    {.name = "llama", .pairsNeighbours = true, .mayHaveBiases = true},
    {.name = "qwen2", .hasQkvBiases = true, .maySlide = true},
    {.name = "qwen3", .normsHeads = true, .maySlide = true},
};

constexpr std::int64_t kLargestHead = 1 << 16;

/// The factor on attention by which YaRN makes up for stretching.
double yarnGain(double stretch, double strength = 1) {
  return stretch <= 1 ? 1 : 1 + 0.1 * strength * std::log(stretch);
}

/// Llama 3 slows long waves by the whole factor, short ones not at all, and blends between them.
std::vector<float> llama3Divisors(const Settings& rope, double base, std::int64_t headSize) {
  const double factor = rope.positive("factor");
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  const double context = rope.positive("original_max_position_embeddings");
  std::vector<float> divisors;
  for (std::int64_t i = 0; i < headSize; i += 2) {
    const double exponent = static_cast<double>(i) / static_cast<double>(headSize);
    const double turns = context / (2 * std::numbers::pi * std::pow(base, exponent));
    const double unscaled = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / (unscaled + (1 - unscaled) / factor)));
  }
  return divisors;
}

class ArchitectureReader {
 public:
  ArchitectureReader(const Settings& config, std::int64_t mostLayers, Folder& folder,
                     Metadata& metadata)
      : config_(config), mostLayers_(mostLayers), folder_(folder), metadata_(metadata) {}

  Architecture read() {
    const auto* const relative = std::ranges::find(kRelatives, name_, &LlamaVariant::name);
    if (relative == std::end(kRelatives) && name_ != "gpt2") {
      config_.refuse(
          fmt::format("its model_type is {}, not llama, qwen2, qwen3 or gpt2", inQuotes(name_)));
    }
    metadata_.setText("general.architecture", name_);
    result_.vocabulary = config_.size("vocab_size");
    if (relative == std::end(kRelatives)) {
      readGpt2();
    } else {
      readRelative(*relative);
    }
    if (!config_.flag("is_causal", true) || config_.flag("use_bidirectional_attention", false)) {
      metadata_.setFlag(key("attention.causal"), false);
    }
    result_.name = name_;
    return std::move(result_);
  }

 private:
  std::string key(std::string_view suffix) const { return fmt::format("{}.{}", name_, suffix); }

  std::int64_t declare(std::string_view suffix, std::int64_t value) {
    metadata_.setCount(key(suffix), value);
    return value;
  }

  std::int64_t declareLayers(const char* setting) {
    const std::int64_t layers = config_.size(setting);
    if (layers > mostLayers_) {
      config_.damaged(fmt::format("has {} layers, which is more than the weights hold", layers));
    }
    return declare("block_count", layers);
  }

  void add(const std::string& module, Slot weight, bool hasBias = false) {
    if (hasBias) {
      result_.slots[module + ".bias"] = {.shape = {weight.shape[0]},
                                         .rotaryHeads = weight.rotaryHeads};
    }
    result_.slots[module + ".weight"] = std::move(weight);
  }

  void addEnds(std::int64_t width, bool hasBias) {
    add("token_embd", {{result_.vocabulary, width}});
    add("output_norm", {{width}}, hasBias);
    add("output", {{result_.vocabulary, width}});
  }

  void requireFlag(const char* setting, bool usual) const {
    if (config_.flag(setting, usual) == usual) return;
    config_.refuse(fmt::format("it sets {} to {}", setting, !usual));
  }

  void requireActivation(const char* setting, const std::vector<std::string_view>& known) const {
    const std::string activation = config_.text(setting, known.front());
    if (std::ranges::count(known, activation) > 0) return;
    config_.refuse(
        fmt::format("its {} is {}, not {}", setting, inQuotes(activation), known.front()));
  }

  void readGpt2() {
    requireActivation("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
    requireFlag("scale_attn_weights", true);
    requireFlag("scale_attn_by_inverse_layer_idx", false);
    result_.tied = config_.flag("tie_word_embeddings", true);

    const std::int64_t layers = declareLayers("n_layer");
    const std::int64_t context = declare("context_length", config_.size("n_positions", 1024));
    const std::int64_t width = declare("embedding_length", config_.size("n_embd"));
    const std::int64_t inner = declare("feed_forward_length", config_.size("n_inner", 4 * width));
    if (width % declare("attention.head_count", config_.size("n_head")) != 0) {
      config_.damaged("has an n_head that does not divide n_embd");
    }
    metadata_.setFloat(key("attention.layer_norm_epsilon"),
                       config_.positive("layer_norm_epsilon", 1e-5));

    addEnds(width, true);
    add("position_embd", {{context, width}});
    for (std::int64_t layer = 0; layer < layers; ++layer) {
      const std::string block = fmt::format("blk.{}.", layer);
      add(block + "attn_norm", {{width}}, true);
      add(block + "attn_qkv", {.shape = {3 * width, width}, .transposed = true}, true);
      add(block + "attn_output", {.shape = {width, width}, .transposed = true}, true);
      add(block + "ffn_norm", {{width}}, true);
      add(block + "ffn_up", {.shape = {inner, width}, .transposed = true}, true);
      add(block + "ffn_down", {.shape = {width, inner}, .transposed = true}, true);
    }
  }

  /// Whether any layer sees less than the whole context.
  bool slides(std::int64_t layers, std::int64_t context) const {
    if (!config_.flag("use_sliding_window", false) ||
        config_.size("sliding_window", context) >= context) {
      return false;
    }
    if (const nlohmann::json* types = config_.find("layer_types")) {
      return std::ranges::any_of(*types, [](const auto& type) { return type != "full_attention"; });
    }
    const nlohmann::json* first = config_.find("max_window_layers");
    return !first || !first->is_number() || *first < layers;
  }

  void readRelative(const LlamaVariant& relative) {
    requireActivation("hidden_act", {"silu", "swish"});
    requireFlag("rope_interleaved", false);
    result_.tied = config_.flag("tie_word_embeddings", false);

    const std::int64_t layers = declareLayers("num_hidden_layers");
    const std::int64_t context = declare("context_length", config_.size("max_position_embeddings"));
    const std::int64_t width = declare("embedding_length", config_.size("hidden_size"));
    const std::int64_t inner = declare("feed_forward_length", config_.size("intermediate_size"));
    const std::int64_t heads = declare("attention.head_count", config_.size("num_attention_heads"));
    const std::int64_t keyHeads =
        declare("attention.head_count_kv", config_.size("num_key_value_heads", heads));
    const std::int64_t headSize = config_.size("head_dim", width / heads);
    if (heads % keyHeads != 0 || headSize == 0 || headSize % 2 != 0 || headSize > kLargestHead) {
      config_.damaged(fmt::format("has {} heads of size {} for {} key heads, which cannot work",
                                  heads, headSize, keyHeads));
    }
    if (relative.maySlide && slides(layers, context)) {
      config_.refuse("it attends through a sliding window");
    }
    declare("attention.key_length", headSize);
    declare("attention.value_length", headSize);
    declare("rope.dimension_count", headSize);
    declare("vocab_size", result_.vocabulary);
    metadata_.setFloat(key("attention.layer_norm_rms_epsilon"),
                       config_.positive("rms_norm_eps", 1e-6));
    readRope(relative, headSize, context);

    const bool attentionBiases = relative.mayHaveBiases && config_.flag("attention_bias", false);
    const bool qkvBiases = attentionBiases || relative.hasQkvBiases;
    const bool mlpBiases = relative.mayHaveBiases && config_.flag("mlp_bias", false);
    const auto rotary = [&](std::int64_t count) {
      return Slot{.shape = {count * headSize, width},
                  .rotaryHeads = relative.pairsNeighbours ? count : 0};
    };
    addEnds(width, false);
    for (std::int64_t layer = 0; layer < layers; ++layer) {
      const std::string block = fmt::format("blk.{}.", layer);
      add(block + "attn_norm", {{width}});
      add(block + "attn_q", rotary(heads), qkvBiases);
      add(block + "attn_k", rotary(keyHeads), qkvBiases);
      add(block + "attn_v", {{keyHeads * headSize, width}}, qkvBiases);
      add(block + "attn_output", {{width, heads * headSize}}, attentionBiases);
      add(block + "ffn_norm", {{width}});
      add(block + "ffn_gate", {{inner, width}}, mlpBiases);
      add(block + "ffn_up", {{inner, width}}, mlpBiases);
      add(block + "ffn_down", {{width, inner}}, mlpBiases);
      if (!relative.normsHeads) continue;
      add(block + "attn_q_norm", {{headSize}});
      add(block + "attn_k_norm", {{headSize}});
    }
  }

  void readRope(const LlamaVariant& relative, std::int64_t headSize, std::int64_t context) {
    // transformers 5 writes rope_parameters, and lets the older key override it.
    const Settings current = config_.part("rope_parameters");
    const Settings rope = config_.has("rope_scaling") ? config_.part("rope_scaling") : current;
    const auto setting = [&](const char* name, double usual) {
      return rope.positive(name, config_.positive(name, current.positive(name, usual)));
    };
    const double base = setting("rope_theta", 10000);
    metadata_.setFloat(key("rope.freq_base"), base);
    if (setting("partial_rotary_factor", 1) != 1) config_.refuse("it rotates only part of a head");

    const std::string type = rope.text("rope_type", rope.text("type", "default"));
    if (type == "linear" || type == "yarn") {
      metadata_.setText(key("rope.scaling.type"), type);
      metadata_.setFloat(key("rope.scaling.factor"), rope.positive("factor"));
      if (type == "yarn") readYarn(rope, context);
    } else if (type == "llama3" && relative.pairsNeighbours) {
      result_.ropeDivisors = llama3Divisors(rope, base, headSize);
    } else if (type == "dynamic") {
      folder_.notices.push_back(fmt::format(
          "llama.cpp has no dynamic rope scaling, so the GGUF is good for {} tokens", context));
    } else if (type != "default") {
      config_.refuse("its rope scaling is " + inQuotes(type));
    }
  }

  void readYarn(const Settings& rope, std::int64_t context) {
    if (rope.positive("beta_fast", 32) != 32 || rope.positive("beta_slow", 1) != 1 ||
        !rope.flag("truncate", true)) {
      config_.refuse("its YaRN has a beta_fast, beta_slow or truncate of its own");
    }
    declare("rope.scaling.original_context_length",
            rope.size("original_max_position_embeddings", context));
    const double stretch = rope.positive("factor");
    const double usual = yarnGain(stretch);
    const double implied = rope.has("mscale") && rope.has("mscale_all_dim")
                               ? yarnGain(stretch, rope.positive("mscale")) /
                                     yarnGain(stretch, rope.positive("mscale_all_dim"))
                               : usual;
    // llama.cpp multiplies this key by the usual gain.
    if (const double gain = rope.positive("attention_factor", implied); gain != usual) {
      metadata_.setFloat(key("rope.scaling.attn_factor"), gain / usual);
    }
  }

  const Settings& config_;
  std::int64_t mostLayers_;
  Folder& folder_;
  Metadata& metadata_;
  std::string name_ = config_.text("model_type", "");
  Architecture result_;
};

}  // namespace

Architecture readArchitecture(const Settings& config, std::int64_t mostLayers, Folder& folder,
                              Metadata& metadata) {
  return ArchitectureReader(config, mostLayers, folder, metadata).read();
}

}  // namespace quantscope::gguf
