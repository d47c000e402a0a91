// Finds the shape of a model's KV cache. GGUF metadata and config.json differ mostly in what they
// call a figure, so both are read as one JSON object whose keys have aliases.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>

#include "engine/analysis/fixed_results.h"
#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/io/text.h"
#include "engine/kv/cache_size.h"
#include "engine/model/model.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Keys = std::initializer_list<const char*>;

constexpr std::int64_t kMostLayers = 4096;
constexpr std::int64_t kLargestFigure = std::int64_t{1} << 28;

/// What a family's files may leave out, as its code supplies it.
struct Family {
  std::string_view names;
  const char* defaults;
};

// A pattern of n means that every nth layer sees the whole context, and 0 that none does.
constexpr auto kFamilies = std::to_array<Family>({
    {" llama ", R"({"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32})"},
    {" mistral ", R"({"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
                      "num_key_value_heads": 8, "sliding_window_pattern": 0})"},
    {" mixtral phi3 starcoder2 ", R"({"sliding_window_pattern": 0})"},
    {" gemma ", R"({"head_dim": 256})"},
    {" gemma2 ", R"({"head_dim": 256, "sliding_window_pattern": 2})"},
    {" gemma3 gemma3_text ", R"({"head_dim": 256, "num_attention_heads": 8,
                                 "num_key_value_heads": 4, "sliding_window_pattern": 6})"},
    {" gemma3n gemma3n_text ", R"({"head_dim": 256, "sliding_window_pattern": 5})"},
    {" cohere2 ", R"({"sliding_window_pattern": 4})"},
    {" gpt_oss gpt-oss ", R"({"sliding_window_pattern": 2})"},
    {" qwen3 ", R"({"head_dim": 128})"},
    {" falcon gpt_bigcode ", R"({"multi_query": true})"},
});

class Description {
 public:
  Description(Json figures, fs::path file, bool isGguf)
      : figures_(std::move(figures)), file_(std::move(file)), isGguf_(isGguf) {
    const std::string family = fmt::format(" {} ", text("model_type"));
    for (const Family& known : kFamilies) {
      if (known.names.find(family) == std::string_view::npos) continue;
      const Json defaults = Json::parse(known.defaults);
      for (const auto& [key, value] : defaults.items()) {
        // Of these, llama.cpp supplies only the patterns that mix both kinds of layer.
        if (!isGguf_ || (key == "sliding_window_pattern" && value != 0))
          figures_.emplace(key, value);
      }
    }
  }

  KvShape shape() const {
    if (isEncoder()) fail("describes an encoder, which keeps no KV cache");
    const std::int64_t depth = need({"num_decoder_layers", "decoder_layers", "num_hidden_layers",
                                     "n_layer", "n_layers", "num_layers", "block_count"},
                                    "the number of layers");
    if (depth > kMostLayers) fail(fmt::format("has more layers than the limit of {}", kMostLayers));

    KvShape shape{.source = file_};
    shape.trainedContext = count({"max_target_positions", "max_position_embeddings", "n_positions",
                                  "max_seq_len", "seq_length", "context_length"})
                               .value_or(0);
    // The last layers of some models read the caches of earlier ones, or only draft tokens.
    const std::int64_t borrowing =
        count({"num_kv_shared_layers", "attention.shared_kv_layers"}).value_or(0) +
        count({"nextn_predict_layers"}).value_or(0);
    for (std::int64_t index = 0; index < depth - borrowing; ++index) {
      if (!attends(index)) continue;
      if (const KvLayer layer = layerAt(index); layer.heads > 0) shape.layers.push_back(layer);
    }
    if (shape.layers.empty()) fail("describes a model without attention, which keeps no KV cache");
    shape.notes = notesOn(shape.layers, depth);
    return shape;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const { throw FileError(file_, cause); }

  /// Of a list by layer, that layer's entry. Null where there is none.
  const Json* find(const char* key, std::int64_t layer = 0) const {
    const auto found = figures_.find(key);
    if (found == figures_.end() || found->is_null()) return nullptr;
    if (!found->is_array()) return &*found;
    if (layer >= std::ssize(*found)) {
      fail(fmt::format("is damaged: its {} has no entry for layer {}", key, layer));
    }
    return &(*found)[layer];
  }

  std::optional<std::int64_t> count(Keys keys, std::int64_t layer = 0) const {
    for (const char* key : keys) {
      const Json* value = find(key, layer);
      if (value == nullptr) continue;
      if (!value->is_number_unsigned() || value->get<std::uint64_t>() > kLargestFigure) {
        fail(fmt::format("is damaged: its {} is {}", key, inQuotes(value->dump())));
      }
      return value->get<std::int64_t>();
    }
    return std::nullopt;
  }

  std::int64_t need(Keys keys, std::string_view what, std::int64_t layer = 0) const {
    if (const auto found = count(keys, layer)) return *found;
    fail(fmt::format("does not give {}, so the size of a KV cache is not known", what));
  }

  std::string text(const char* key, std::int64_t layer = 0) const {
    const Json* value = find(key, layer);
    return value != nullptr && value->is_string() ? value->get<std::string>() : "";
  }

  bool is(const char* key, bool wanted) const {
    const Json* value = find(key);
    return value != nullptr && *value == wanted;
  }

  bool isEncoder() const {
    if (is("is_decoder", true) || is("is_encoder_decoder", true)) return false;
    return is("attention.causal", false) || text("model_type").find("bert") != std::string::npos ||
           (figures_.contains("patch_size") && !figures_.contains("vocab_size"));
  }

  std::string kindOf(std::int64_t layer) const {
    if (const auto at = figures_.find("attn_layer_indices");
        at != figures_.end() && at->is_array()) {
      return std::find(at->begin(), at->end(), Json(layer)) != at->end() ? "full_attention"
                                                                         : "mamba";
    }
    if (const auto at = figures_.find("block_types");
        at != figures_.end() && at->is_array() && !at->empty()) {
      const std::string kind = text("block_types", layer % static_cast<std::int64_t>(at->size()));
      return kind == "attention" ? "sliding_attention" : kind;
    }
    return figures_.contains("layer_types") ? text("layer_types", layer)
                                            : text("layers_block_type", layer);
  }

  /// Hybrid models mix attention with layers whose state does not grow.
  bool attends(std::int64_t layer) const {
    if (const std::string kind = kindOf(layer); !kind.empty()) {
      return kind == "hybrid" || (kind.ends_with("attention") && kind != "linear_attention");
    }
    if (const std::string pattern = text("hybrid_override_pattern"); !pattern.empty()) {
      return layer < std::ssize(pattern) && pattern[layer] == '*';
    }
    if (const std::int64_t period = count({"attn_layer_period"}).value_or(0); period > 0) {
      return layer % period == count({"attn_layer_offset"}).value_or(0);
    }
    const std::int64_t interval = count({"full_attention_interval"}).value_or(0);
    return interval == 0 || (layer + 1) % interval == 0;
  }

  std::int64_t window() const {
    if (is("use_sliding_window", false)) return 0;
    return count({"sliding_window", "attention.sliding_window", "attention_window_size"})
        .value_or(0);
  }

  bool slides(std::int64_t layer) const {
    if (const std::string kind = kindOf(layer); !kind.empty()) return kind == "sliding_attention";
    for (const char* key : {"attention.sliding_window_pattern", "sliding_window_pattern"}) {
      const Json* pattern = find(key, layer);
      if (pattern == nullptr || pattern->is_string()) continue;
      if (pattern->is_boolean()) return pattern->get<bool>();
      const std::int64_t period = *count({key}, layer);
      return period == 0 || (layer + 1) % period != 0;
    }
    return is("use_sliding_window", true) && layer >= count({"max_window_layers"}).value_or(0);
  }

  /// An older GGUF file of such a model has the heads expanded, and so has its cache.
  bool isLatent() const {
    return count({isGguf_ ? "attention.key_length_mla" : "kv_lora_rank"}).value_or(0) > 0;
  }

  KvLayer layerAt(std::int64_t index) const {
    KvLayer layer{.window = window() > 0 && slides(index) ? window() : 0};
    if (isLatent()) {
      layer.heads = 1;
      layer.keySize = need({"kv_lora_rank", "attention.kv_lora_rank"}, "the latent rank") +
                      need({"qk_rope_head_dim", "rope.dimension_count"}, "the rotary size");
      return layer;
    }
    const std::int64_t queries = need({"decoder_attention_heads", "num_attention_heads", "n_head",
                                       "n_heads", "num_heads", "attention.head_count"},
                                      "the number of attention heads", index);
    if (queries == 0) return layer;
    layer.heads = count({"num_key_value_heads", "num_kv_heads", "n_head_kv", "kv_n_heads",
                         "multi_query_group_num", "attention.head_count_kv"},
                        index)
                      .value_or(queries);
    if (is("multi_query", true) && !is("new_decoder_architecture", true)) layer.heads = 1;
    const auto stated =
        count({"head_dim", "attention_head_dim", "kv_channels", "d_kv", "attention.key_length"});
    layer.keySize = stated
                        ? *stated
                        : need({"hidden_size", "n_embd", "n_embed", "d_model", "embedding_length"},
                               "the size of a head") /
                              queries;
    if (text("model_type").starts_with("gemma4") && kindOf(index) == "full_attention") {
      constexpr std::int64_t kUsualGlobalHead = 512;
      layer.keySize = count({"global_head_dim"}).value_or(kUsualGlobalHead);
      if (is("attention_k_eq_v", true))
        layer.heads = count({"num_global_key_value_heads"}).value_or(layer.heads);
    }
    if (layer.keySize == 0) fail("is damaged: its attention heads have a size of 0");
    layer.valueSize = count({"v_head_dim", "attention.value_length"}).value_or(layer.keySize);
    return layer;
  }

  std::vector<std::string> notesOn(const std::vector<KvLayer>& layers, std::int64_t depth) const {
    std::vector<std::string> notes;
    if (figures_.contains("per_layer_config"))
      notes.emplace_back("The overrides in per_layer_config are not counted.");
    if (std::ssize(layers) < depth) {
      notes.push_back(
          fmt::format("Only {} of {} layers keep keys and values. A recurrent layer's "
                      "state does not grow with the context, and is not counted.",
                      layers.size(), depth));
    }
    if (const auto sliding = std::ranges::count(layers, window(), &KvLayer::window); window() > 0) {
      notes.push_back(
          sliding > 0
              ? fmt::format("{} of {} layers are counted with their sliding window of {} tokens. A "
                            "runtime adds a batch to that, or may keep the whole context.",
                            sliding, layers.size(), formatCount(window()))
              : fmt::format("No layer is known to use the sliding window of {} tokens, so all are "
                            "counted in full.",
                            formatCount(window())));
    }
    if (isLatent()) {
      notes.emplace_back(
          "Latent attention is counted in its compressed form. A runtime that "
          "expands the heads needs many times more.");
    }
    if (is("is_encoder_decoder", true) || figures_.contains("cross_attention_layers")) {
      notes.emplace_back("The keys and values of cross-attention are not counted.");
    }
    return notes;
  }

  Json figures_;
  fs::path file_;
  bool isGguf_;
};

KvShape shapeOfGguf(const Catalogue& model, const std::string& architecture) {
  Json figures{{"model_type", architecture}};
  const std::string prefix = architecture + ".";
  for (const auto& [key, text] : model.metadata) {
    if (!key.starts_with(prefix)) continue;
    // Numbers and flat lists of them are all that matter here.
    Json value = std::ranges::count(text, '[') + std::ranges::count(text, '{') > 1
                     ? Json(text)
                     : Json::parse(text, nullptr, false);
    figures[key.substr(prefix.size())] = value.is_discarded() ? Json(text) : std::move(value);
  }
  return Description(std::move(figures), model.path, true).shape();
}

}  // namespace

KvShape kvShapeOfConfig(const fs::path& config) {
  Json figures = loadJson(config);
  if (!figures.is_object()) throw FileError(config, "is no model's configuration");
  // Models that also see or hear describe their language model in a part.
  for (const char* part : {"thinker_config", "text_config", "llm_config", "language_config"}) {
    if (figures.contains(part) && figures[part].is_object()) figures = Json(figures[part]);
  }
  if (figures.contains("attn_config") && figures["attn_config"].is_object()) {
    figures.update(Json(figures["attn_config"]));
  }
  return Description(std::move(figures), config, false).shape();
}

KvShape kvShapeOf(const Catalogue& model) {
  if (model.source) return kvShapeOf(model.source->catalogue());
  if (const auto found = model.metadata.find("general.architecture");
      found != model.metadata.end()) {
    return shapeOfGguf(model, found->second);
  }
  // The folder of a saved analysis need not be that of its model.
  if (model.fixed && !model.fixed->hasWeights) {
    throw FileError(model.path, "is a saved analysis, which does not hold the model's config.json");
  }
  if (!model.files.empty()) {
    const fs::path config = model.files.front().parent_path() / "config.json";
    if (std::error_code ignored; exists(config, ignored)) return kvShapeOfConfig(config);
  }
  throw FileError(model.path.empty() ? fs::path(model.title) : model.path,
                  "has neither a config.json beside it nor GGUF metadata, so the size of its KV "
                  "cache is not known");
}

}  // namespace quantscope
