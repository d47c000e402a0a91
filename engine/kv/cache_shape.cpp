// Finds the shape of a model's KV cache, or refuses: a size is never guessed.

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/analysis/prepared_model.h"
#include "engine/architecture/hyperparameters.h"
#include "engine/architecture/model_spec.h"
#include "engine/errors.h"
#include "engine/kv/attention_kinds.h"
#include "engine/kv/cache_size.h"
#include "engine/text.h"

namespace quantscope {
namespace {

class ShapeReader {
 public:
  using enum AttentionKind;

  explicit ShapeReader(CacheSettings settings) : settings_(std::move(settings)) {}

  KvShape shape() const {
    if (isEncoder()) settings_.fail("describes an encoder, which keeps no KV cache");
    KvShape shape{.source = settings_.file()};
    shape.trainedContext =
        settings_
            .count({"max_target_positions", "max_position_embeddings", "n_positions", "max_seq_len",
                    "seq_length", "context_length"})
            .value_or(0);
    const bool hasCrossLayers = settings_.lists("cross_attention_layers", 0).has_value();
    const std::vector<AttentionKind> kinds = attentionKindsOf(settings_);
    const std::int64_t depth = std::ssize(kinds);
    // The last layers of some models read the caches of earlier ones.
    const std::int64_t borrowing =
        settings_.count({"num_kv_shared_layers", "attention.shared_kv_layers"}).value_or(0);
    for (std::int64_t index = 0; index < depth - borrowing; ++index) {
      if (kinds[index] == None || settings_.lists("cross_attention_layers", index) == true)
        continue;
      const KvLayer layer = layerAt(index, kinds[index]);
      if (layer.heads == 0) continue;
      // LongCat-Flash attends twice in each of its layers.
      const bool twice =
          settings_.family() == "longcat_flash" && depth == settings_.count({"num_layers"});
      shape.layers.insert(shape.layers.end(), twice ? 2 : 1, layer);
    }
    if (shape.layers.empty()) {
      settings_.fail("describes a model without attention, which keeps no KV cache");
    }
    settings_.refuseUnread({"loop", "_cycles", "ut_steps", "kv_sh", "shared_kv", "kv_source",
                            "kv_reuse", "use_cla", "block_configs", "mem_len", "prompt_length",
                            "attention.indexer", "attention.compress", "sparse_att",
                            "sparse_config", "kv_heads", "key_value_heads"});
    addNotes(shape, depth);
    if (hasCrossLayers || settings_.is("is_encoder_decoder", true)) {
      shape.notes.emplace_back("The keys and values of cross-attention are not counted.");
    }
    return shape;
  }

 private:
  bool isEncoder() const {
    if (settings_.is("is_decoder", true) || settings_.is("is_encoder_decoder", true)) return false;
    const std::string family = settings_.family();
    return settings_.is("attention.causal", false) ||
           (family.find("bert") != family.npos && !family.ends_with("decoder")) ||
           (settings_.whole("patch_size") != nullptr && settings_.whole("vocab_size") == nullptr);
  }

  /// An older GGUF file of such a model has the heads expanded, and so has its cache.
  bool isLatent(std::int64_t index) const {
    return settings_.count({settings_.isGguf() ? "attention.key_length_mla" : "kv_lora_rank"},
                           index) > 0;
  }

  KvLayer layerAt(std::int64_t index, AttentionKind kind) const {
    KvLayer layer = headsAt(index, kind);
    if (isLatent(index)) {
      layer.heads = 1;
      layer.keySize =
          settings_.need({"kv_lora_rank", "attention.kv_lora_rank"}, "the latent rank", index) +
          settings_.need({"qk_rope_head_dim", "rope.dimension_count"}, "the rotary size", index);
      layer.valueSize = 0;
    }
    if (kind == Chunked) {
      layer.window = settings_.need({"attention_chunk_size"}, "the size of a chunk", index);
    } else if (kind != Full && kind != Indexed) {
      layer.window = slidingWindowOf(settings_, index);
      if (layer.window == 0) settings_.refuse("has sliding layers, but no window");
    }
    if (kind == Indexed) addIndex(layer, index);
    if (settings_.family() == "deepseek_v4") layer.valueSize = 0;  // Its keys are its values.
    if (kind == CompressedSparse || kind == HeavilyCompressed) addSummaries(layer, kind);
    return layer;
  }

  /// The keys and values of the heads, unless they are latent.
  KvLayer headsAt(std::int64_t index, AttentionKind kind) const {
    const auto count = [&](CacheSettings::Keys keys) { return settings_.count(keys, index); };
    const std::int64_t queries =
        settings_.need({"decoder_attention_heads", "decoder_num_attention_heads",
                        "num_decoder_attention_heads", "num_attention_heads", "n_head", "n_heads",
                        "num_heads", "attention_heads", "attention.head_count"},
                       "the number of attention heads", index);
    KvLayer layer;
    layer.heads =
        count({"attn_config.kv_n_heads", "decoder_num_key_value_heads", "num_key_value_heads",
               "num_kv_heads", "n_head_kv", "multi_query_group_num", "attention.head_count_kv"})
            .value_or(queries);
    if (queries == 0 || isLatent(index)) return {};
    if (settings_.is("multi_query", true) && !settings_.is("new_decoder_architecture", true))
      layer.heads = 1;
    const auto stated =
        count({"head_dim", "attention_head_dim", "kv_channels", "d_kv", "attention.key_length"});
    layer.keySize =
        stated ? *stated
               : settings_.need({"hidden_size", "n_embd", "n_embed", "d_model", "embedding_length"},
                                "the size of a head") /
                     queries;
    auto valueSize = count({"v_head_dim", "attention.value_length"});

    // Sliding and global layers may have heads of their own.
    const auto slidingHeads = count({"swa_num_key_value_heads"});
    const auto globalHeads = count({"num_global_key_value_heads"});
    if (kind == Sliding) {
      const bool doubles = settings_.family() == "mimo_v2_flash";
      layer.heads = slidingHeads.value_or(doubles ? 2 * layer.heads : layer.heads);
      layer.keySize = count({"swa_head_dim", "attention.key_length_swa"}).value_or(layer.keySize);
      if (const auto own = count({"swa_v_head_dim", "attention.value_length_swa"})) valueSize = own;
    } else if (settings_.whole("per_layer_config") == nullptr) {
      layer.keySize = count({"global_head_dim"}).value_or(layer.keySize);
      if (!settings_.is("attention_k_eq_v", false)) layer.heads = globalHeads.value_or(layer.heads);
    }
    if (layer.keySize == 0) settings_.fail("is damaged: its attention heads have a size of 0");
    layer.valueSize = valueSize.value_or(layer.keySize);
    return layer;
  }

  void addIndex(KvLayer& layer, std::int64_t index) const {
    if (settings_.text("indexer_types", index) == "shared") return;
    if (settings_.family().starts_with("hy_v4") && settings_.whole("indexer_types") == nullptr) {
      settings_.refuse("does not say which layers have an indexer");
    }
    const std::int64_t every =
        settings_.count({"index_kpool", "indexer_compress_ratio"}).value_or(1);
    if (settings_.count({"indexer_kv_heads"}) > 1)
      settings_.refuse("has an indexer with several key heads");
    settings_.refuseUnread({"index_compress", "index_topk_freq", "index_topk_pattern"});
    addEntries(
        layer,
        settings_.need({"index_head_dim", "indexer_head_dim"}, "the size of the indexer's keys"),
        every);
  }

  void addSummaries(KvLayer& layer, AttentionKind kind) const {
    const std::int64_t every =
        kind == CompressedSparse
            ? settings_.count({"compress_rate_csa", "compress_rates.compressed_sparse_attention"})
                  .value_or(4)
            : settings_.count({"compress_rate_hca", "compress_rates.heavily_compressed_attention"})
                  .value_or(128);
    if (settings_.family() != "deepseek_v4")
      settings_.refuse("compresses attention in a way of its own");
    addEntries(layer, layer.keySize, every);
    if (kind == CompressedSparse)
      addEntries(layer, settings_.need({"index_head_dim"}, "the size of the indexer's keys"),
                 every);
  }

  void addEntries(KvLayer& layer, std::int64_t size, std::int64_t every) const {
    if (every == 0) settings_.fail("is damaged: it compresses groups of 0 tokens");
    layer.entries.push_back({size, every});
  }

  void addNotes(KvShape& shape, std::int64_t depth) const {
    const std::vector<KvLayer>& layers = shape.layers;
    if (std::ssize(layers) < depth) {
      shape.notes.push_back(
          fmt::format("Only {} of {} layers keep keys and values. A recurrent layer's "
                      "state does not grow with the context, and is not counted.",
                      layers.size(), depth));
    }
    if (const auto whole = std::ranges::count(layers, 0, &KvLayer::window);
        whole < std::ssize(layers)) {
      shape.notes.push_back(
          fmt::format("{} of {} layers are counted with their window of {} tokens. A "
                      "runtime adds a batch to that, or may keep the whole context.",
                      std::ssize(layers) - whole, layers.size(),
                      formatCount(std::ranges::max(layers, {}, &KvLayer::window).window)));
    }
    if (std::ranges::any_of(layers, [](const KvLayer& layer) { return !layer.entries.empty(); })) {
      shape.notes.emplace_back(
          "Compressed entries and the indexer's keys are counted in the same type.");
    }
    if (isLatent(0)) {
      shape.notes.emplace_back(
          "Latent attention is counted in its compressed form. A runtime that "
          "expands the heads needs many times more.");
    }
  }

  CacheSettings settings_;
};

KvShape shapeOfGguf(const Catalogue& model, const std::string& architecture) {
  using Json = nlohmann::json;
  Json figures = ggufDefaultsOf(architecture);
  figures["model_type"] = architecture;
  const std::string prefix = architecture + ".";
  for (const auto& [key, text] : model.metadata) {
    if (!key.starts_with(prefix)) continue;
    // Numbers and flat lists of them are all that matter here.
    Json value = std::ranges::count(text, '[') + std::ranges::count(text, '{') > 1
                     ? Json(text)
                     : Json::parse(text, nullptr, false);
    figures[key.substr(prefix.size())] = value.is_discarded() ? Json(text) : std::move(value);
  }
  return ShapeReader({std::move(figures), model.path, true}).shape();
}

KvShape shapeOfConfig(const ModelConfig& config) {
  return ShapeReader({decoderSettingsOf(*config.values), config.path, false}).shape();
}

}  // namespace

KvShape kvShapeOfConfig(const std::filesystem::path& config) {
  return shapeOfConfig(loadModelConfig(config));
}

KvShape kvShapeOf(const PreparedModel& prepared) {
  const Catalogue& model = prepared.opened().catalogue();
  if (const auto found = model.metadata.find("general.architecture");
      found != model.metadata.end()) {
    return shapeOfGguf(model, found->second);
  }
  // The folder of a saved analysis need not be that of its model.
  if (!prepared.hasWeights()) {
    throw FileError(model.path, "is a saved analysis, which does not hold the model's config.json");
  }
  if (const ModelConfig* config = specOf(model).config()) return shapeOfConfig(*config);
  // A graph needs no config, but one that was exported from transformers has it beside it.
  if (const auto config = model.files.empty() ? std::nullopt : configBeside(model.files.front())) {
    return shapeOfConfig(*config);
  }
  throw FileError(model.subject(),
                  "has neither a config.json beside it nor GGUF metadata, so the size of its KV "
                  "cache is not known");
}

}  // namespace quantscope
