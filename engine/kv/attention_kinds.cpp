#include "engine/kv/attention_kinds.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "engine/architecture/hyperparameters.h"
#include "engine/text.h"

namespace quantscope {
namespace {

struct KindName {
  std::string_view name;
  AttentionKind kind;
};

constexpr KindName kKindNames[] = {
    {"full_attention", AttentionKind::Full},
    {"attention", AttentionKind::Full},
    {"global", AttentionKind::Full},
    {"hybrid", AttentionKind::Full},
    {"sliding_attention", AttentionKind::Sliding},
    {"hybrid_sliding", AttentionKind::Sliding},
    {"chunked_attention", AttentionKind::Chunked},
    {"indexed_attention", AttentionKind::Indexed},
    {"deepseek_sparse_attention", AttentionKind::Indexed},
    {"compressed_sparse_attention", AttentionKind::CompressedSparse},
    {"heavily_compressed_attention", AttentionKind::HeavilyCompressed},
    {"linear_attention", AttentionKind::None},
    {"mamba", AttentionKind::None},
    {"recurrent", AttentionKind::None},
    {"conv", AttentionKind::None},
    {"mlp", AttentionKind::None},
    {"moe", AttentionKind::None},
};

class KindReader {
 public:
  using enum AttentionKind;

  explicit KindReader(const CacheSettings& settings) : settings_(settings) {}

  std::int64_t depth() const {
    constexpr std::int64_t kMostLayers = 4096;
    // Nemotron-H counts its layers by this list alone.
    const nlohmann::json* blocks = settings_.whole("layers_block_type");
    const std::int64_t depth =
        blocks != nullptr && blocks->is_array()
            ? std::ssize(*blocks)
            : settings_.need(
                  {"num_decoder_layers", "decoder_layers", "decoder_num_hidden_layers",
                   "num_hidden_layers", "n_layer", "n_layers", "num_layers", "block_count"},
                  "the number of layers");
    if (depth > kMostLayers) {
      settings_.fail(fmt::format("has more layers than the limit of {}", kMostLayers));
    }
    // In a GGUF the last layers may only draft tokens.
    return depth - settings_.count({"nextn_predict_layers"}).value_or(0);
  }

  AttentionKind kindOf(std::int64_t layer) const {
    if (const auto kind = named(layer)) return *kind;
    const std::optional<bool> attending = attends(layer);
    if (attending == false) return None;
    if (!attending) {
      settings_.refuseUnread({"mamba", "ssm", "linear_att", "linear_key", "linear_head", "wkv.",
                              "hybrid", "recurrent", "conv_L", "shortconv", "lightning",
                              "state_size", "chunkwise", "short_conv", "attn_mode",
                              "rescale_every"});
    }
    const AttentionKind kind = reach(layer);
    // An encoder's sparse attention and MPT's usual kind leave the cache as it is.
    if (settings_.is("is_encoder_decoder", true) ||
        settings_.text("attn_config.attn_type") == "multihead_attention")
      return kind;
    if (!settings_.text("attn_config.attn_type").empty())
      settings_.refuse("has attention of an unknown attn_type");
    settings_.refuseUnread({"window", "sliding", "layer_type", "attn_type", "attention_type",
                            "attn_layers", "attention_layers", "full_att", "global_att",
                            "local_att", "attention_chunk", "index_topk", "mixer_type"});
    return kind;
  }

 private:
  AttentionKind kindNamed(const std::string& name) const {
    const auto* const found = std::ranges::find(kKindNames, name, &KindName::name);
    if (found != std::end(kKindNames)) return found->kind;
    settings_.refuse(fmt::format("has layers of the unknown kind {}", inQuotes(name)));
  }

  /// From a list of the layers' kinds.
  std::optional<AttentionKind> named(std::int64_t layer) const {
    for (const char* key : {"layer_types", "layers_block_type"}) {
      if (settings_.whole(key) != nullptr) return kindNamed(settings_.text(key, layer));
    }
    if (settings_.family() == "gpt_neo" && settings_.whole("attention_layers") != nullptr) {
      const std::string name = settings_.text("attention_layers", layer);
      return name == "local" ? Full : kindNamed(name);  // Its window is only a mask.
    }
    if (const nlohmann::json* cycle = settings_.whole("block_types"); cycle && !cycle->empty()) {
      const auto kind = kindNamed(settings_.text("block_types", layer % std::ssize(*cycle)));
      return kind == Full ? Sliding : kind;
    }
    if (settings_.family() != "deepseek_v4") return std::nullopt;
    const std::int64_t ratio = settings_.need({"compress_ratios"}, "the layers' kinds", layer);
    if (ratio == 0) return Sliding;
    if (ratio == 4) return CompressedSparse;
    if (ratio == 128) return HeavilyCompressed;
    settings_.refuse(fmt::format("compresses a layer by the unknown ratio {}", ratio));
  }

  /// Hybrid models mix attention with layers whose state does not grow. Nothing if it is not said.
  std::optional<bool> attends(std::int64_t layer) const {
    for (const char* key : {"attn_layer_indices", "full_attn_idxs"}) {
      if (const auto listed = settings_.lists(key, layer)) return listed;
    }
    if (const auto listed = settings_.lists("linear_attn_config.full_attn_layers", layer + 1)) {
      return listed;
    }
    if (const std::string pattern = settings_.text("hybrid_override_pattern"); !pattern.empty()) {
      const char letter = layer < std::ssize(pattern) ? pattern[layer] : '?';
      if (std::string_view("M-E*").find(letter) != std::string_view::npos) return letter == '*';
      settings_.refuse(fmt::format("has no known letter for layer {} in its pattern", layer));
    }
    if (settings_.family().starts_with("minimax")) {
      if (const auto type = settings_.count({"attn_type_list"}, layer)) return type == 1;
    }
    if (settings_.family() == "jamba") {
      const std::int64_t period = settings_.count({"attn_layer_period"}).value_or(0);
      if (period > 0) return layer % period == settings_.count({"attn_layer_offset"}).value_or(0);
    }
    const nlohmann::json* heads = settings_.whole("attention.head_count_kv");
    if (heads != nullptr && heads->is_array()) {
      return settings_.count({"attention.head_count_kv"}, layer) > 0;
    }
    const std::int64_t interval = settings_.count({"full_attention_interval"}).value_or(0);
    return interval > 0 ? std::optional((layer + 1) % interval == 0) : std::nullopt;
  }

  /// How far back a layer attends, where no list names its kind.
  AttentionKind reach(std::int64_t layer) const {
    if (settings_.family().starts_with("llama4")) return isChunked(layer) ? Chunked : Full;
    if (settings_.count({"index_topk"}) > 0) return Indexed;
    const std::int64_t window = slidingWindowOf(settings_, layer);
    const std::optional<bool> sliding = slides(layer);
    if (window == 0) return Full;
    if (sliding) return *sliding ? Sliding : Full;
    if (window >=
        settings_.count({"max_position_embeddings", "context_length"}).value_or(window + 1)) {
      return Full;
    }
    settings_.refuse("has a sliding window, but does not say which layers use it");
  }

  /// Llama 4 attends to the whole context in the layers without rotary positions.
  bool isChunked(std::int64_t layer) const {
    const std::int64_t period = settings_.need(
        {"attention.sliding_window_pattern", "no_rope_layer_interval"}, "the layers' kinds");
    if (settings_.count({"attention.sliding_window", "attention_chunk_size"}).value_or(0) == 0) {
      return false;
    }
    const nlohmann::json* rotary = settings_.whole("no_rope_layers");
    if (rotary == nullptr || rotary->empty()) return period == 0 || (layer + 1) % period != 0;
    return settings_.count({"no_rope_layers"}, layer) > 0;
  }

  bool familyHas(const char* key) const {
    const std::string family = settings_.family();
    return (settings_.isGguf() ? ggufDefaultsOf(family) : defaultsOf(family)).contains(key);
  }

  std::optional<bool> slides(std::int64_t layer) const {
    const char* key =
        settings_.isGguf() ? "attention.sliding_window_pattern" : "sliding_window_pattern";
    const nlohmann::json* pattern = settings_.find(key, layer);
    const auto first = settings_.count({"max_window_layers"});
    if (pattern != nullptr && pattern->is_boolean()) return pattern->get<bool>();
    // Families disagree on which layer of a period sees all, so only a known one's period counts.
    if (pattern != nullptr && pattern->is_number() && familyHas(key)) {
      const std::int64_t period = *settings_.count({key}, layer);
      return period == 0 || (layer + 1) % period != 0;
    }
    if (first && familyHas("max_window_layers")) return layer >= *first;
    return std::nullopt;
  }

  const CacheSettings& settings_;
};

}  // namespace

std::vector<AttentionKind> attentionKindsOf(const CacheSettings& settings) {
  const KindReader reader(settings);
  const std::int64_t depth = reader.depth();
  std::vector<AttentionKind> kinds;
  kinds.reserve(static_cast<std::size_t>(depth));
  for (std::int64_t layer = 0; layer < depth; ++layer) kinds.push_back(reader.kindOf(layer));
  return kinds;
}

std::int64_t slidingWindowOf(const CacheSettings& settings, std::int64_t layer) {
  const auto window = settings.count({"sliding_window", "attention.sliding_window",
                                      "attention_window_size", "sliding_window_size"},
                                     layer);
  return settings.is("use_sliding_window", false) ? 0 : window.value_or(0);
}

}  // namespace quantscope
