#include "engine/targets/gguf/blueprint.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/text.h"

namespace quantscope::gguf {

Blueprint::Blueprint(std::string_view name, Settings settings, std::int64_t mostLayers,
                     Folder& source, Metadata& keys)
    : config(std::move(settings)), folder(source), metadata(keys), mostLayers_(mostLayers) {
  metadata.setText("general.architecture", name);
  result.name = name;
  result.vocabulary = config.size("vocab_size");
  result.tied = config.flag("tie_word_embeddings", false);
}

std::string Blueprint::keyOf(std::string_view suffix) const {
  return fmt::format("{}.{}", result.name, suffix);
}

std::int64_t Blueprint::declare(std::string_view key, std::int64_t value) {
  metadata.setCount(keyOf(key), value);
  return value;
}

void Blueprint::declareFloat(std::string_view key, double value) {
  metadata.setFloat(keyOf(key), value);
}

void Blueprint::declareFlag(std::string_view key, bool value) {
  metadata.setFlag(keyOf(key), value);
}

void Blueprint::declareText(std::string_view key, std::string_view value) {
  metadata.setText(keyOf(key), value);
}

void Blueprint::declareList(std::string_view key, std::span<const std::int32_t> values) {
  metadata.setIntegers(keyOf(key), values);
}

void Blueprint::declareFlags(std::string_view key, const std::vector<bool>& values) {
  metadata.setFlags(keyOf(key), values);
}

void Blueprint::readLayers(const char* setting) {
  layers = declare("block_count", config.size(setting));
  if (layers > mostLayers_) {
    config.damaged(fmt::format("has {} layers, which is more than the weights hold", layers));
  }
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    blocks.push_back(fmt::format("blk.{}.", layer));
  }
}

void Blueprint::readDecoder() {
  requireFlag("rope_interleaved", false);
  readLayers("num_hidden_layers");
  context = declare("context_length", config.size("max_position_embeddings"));
  width = declare("embedding_length", config.size("hidden_size"));
  declare("feed_forward_length", config.size("intermediate_size", 0));
  heads = declare("attention.head_count", config.size("num_attention_heads"));
  keyHeads = declare("attention.head_count_kv", config.size("num_key_value_heads", heads));
  headSize = config.size("head_dim", width / heads);
  if (heads % keyHeads != 0 || headSize == 0 || headSize % 2 != 0 ||
      std::max(heads, headSize) > kLargestHead) {
    config.damaged(fmt::format("has {} heads of size {} for {} key heads, which cannot work", heads,
                               headSize, keyHeads));
  }
  declare("attention.key_length", headSize);
  declare("attention.value_length", headSize);
  declare("rope.dimension_count", headSize);
  declare("vocab_size", result.vocabulary);
  declareFloat("attention.layer_norm_rms_epsilon", config.positive("rms_norm_eps", 1e-6));
  addEnds(false);
}

std::int64_t Blueprint::readExperts(const char* count, const char* used) {
  const std::int64_t experts = declare("expert_count", config.size(count));
  if (declare("expert_used_count", config.size(used)) > experts) {
    config.damaged(fmt::format("has a {} above its {} experts", used, experts));
  }
  return experts;
}

void Blueprint::require(bool holds, const std::string& otherwise) const {
  if (!holds) config.refuse(otherwise);
}

void Blueprint::requireFlag(const char* setting, bool usual) const {
  require(config.flag(setting, usual) == usual, fmt::format("it sets {} to {}", setting, !usual));
}

void Blueprint::requireText(const char* setting,
                            std::initializer_list<std::string_view> known) const {
  const std::string text = config.text(setting, *known.begin());
  require(std::ranges::count(known, text) > 0,
          fmt::format("its {} is {}, not {}", setting, inQuotes(text), *known.begin()));
}

void Blueprint::requireHeadsAsWideAsModel() const {
  require(heads * headSize == width, "its head_dim times its heads is not its hidden_size");
}

std::vector<bool> everyLastOf(std::int64_t period, std::int64_t layers) {
  std::vector<bool> last(layers);
  for (std::int64_t layer = period - 1; layer < layers; layer += period) last[layer] = true;
  return last;
}

std::vector<bool> Blueprint::fullLayers(std::int64_t period, std::string_view other) const {
  if (!config.has("layer_types")) return everyLastOf(period, layers);
  std::vector<bool> full;
  for (const std::string& type : config.texts("layer_types")) {
    full.push_back(type == "full_attention");
    require(full.back() || type == other, "it has a layer of the type " + inQuotes(type));
  }
  if (std::ssize(full) != layers) config.damaged("has not one of layer_types for each layer");
  return full;
}

void Blueprint::readWindow(std::int64_t period) {
  require(fullLayers(config.size("sliding_window_pattern", period), "sliding_attention") ==
              everyLastOf(period, layers),
          fmt::format("its layers with full attention are not the last of every {}", period));
  declare("attention.sliding_window", config.size("sliding_window"));
}

void Blueprint::endContextAtWindow() {
  const std::int64_t window = config.size("sliding_window", context);
  if (window >= context) return;
  declare("context_length", window);
  folder.notices.push_back(
      fmt::format("llama.cpp runs this model without its sliding window, so the GGUF declares a "
                  "context of {} tokens instead of {}",
                  window, context));
}

void Blueprint::add(const std::string& module, Slot weight, bool hasBias) {
  if (hasBias) {
    result.slots[module + ".bias"] = {.shape = {weight.shape[0]},
                                      .rotaryHeads = weight.rotaryHeads};
  }
  result.slots[module + ".weight"] = std::move(weight);
}

void Blueprint::addEnds(bool hasBias) {
  add("token_embd", {{result.vocabulary, width}});
  add("output_norm", {{width}}, hasBias);
  add("output", {{result.vocabulary, width}});
}

void Blueprint::addNorms(const std::string& block, std::initializer_list<const char*> names) {
  for (const char* name : names) add(block + name, {{width}});
}

void Blueprint::addAttention(const std::string& block, AttentionForm form) {
  const auto rotary = [&](std::int64_t count) {
    return Slot{.shape = {count * headSize, width},
                .rotaryHeads = form.pairsNeighbours ? count : 0};
  };
  add(block + "attn_q", rotary(heads), form.qkvBiases);
  add(block + "attn_k", rotary(keyHeads), form.qkvBiases);
  add(block + "attn_v", {{keyHeads * headSize, width}}, form.qkvBiases);
  add(block + "attn_output", {{width, heads * headSize}}, form.outputBias);
  if (!form.normsHeads) return;
  add(block + "attn_q_norm", {{headSize}});
  add(block + "attn_k_norm", {{headSize}});
}

void Blueprint::addFeedForward(const std::string& block, std::int64_t inner, bool hasBiases) {
  add(block + "ffn_gate", {{inner, width}}, hasBiases);
  add(block + "ffn_up", {{inner, width}}, hasBiases);
  add(block + "ffn_down", {{width, inner}}, hasBiases);
}

void Blueprint::addSharedExpert(const std::string& block, std::int64_t inner) {
  add(block + "ffn_gate_shexp", {{inner, width}});
  add(block + "ffn_up_shexp", {{inner, width}});
  add(block + "ffn_down_shexp", {{width, inner}});
}

void Blueprint::addExperts(const std::string& block, std::int64_t count, std::int64_t inner) {
  add(block + "ffn_gate_inp", {{count, width}});
  add(block + "ffn_gate_exps", {.shape = {count, inner, width}, .stacksExperts = true});
  add(block + "ffn_up_exps", {.shape = {count, inner, width}, .stacksExperts = true});
  add(block + "ffn_down_exps", {.shape = {count, width, inner}, .stacksExperts = true});
}

void Blueprint::addOneToNorms() {
  for (auto& [name, slot] : result.slots) {
    if (!name.ends_with("_norm.weight")) continue;
    const std::int64_t size = slot.shape[0];
    slot.cuts.push_back({.name = name,
                         .shape = slot.shape,
                         .period = size,
                         .runs = {{0, size}},
                         .change = [](float gain) { return gain + 1; }});
  }
}

}  // namespace quantscope::gguf
