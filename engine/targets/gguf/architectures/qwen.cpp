// Qwen2, Qwen3 and Qwen3.5, each dense and as a mixture of experts.

#include <algorithm>
#include <cmath>

#include "engine/targets/gguf/architectures/rows.h"

namespace quantscope::gguf {
namespace {

constexpr AttentionForm kQwen3Attention{.normsHeads = true};

/// Whether any layer sees less than the whole context.
bool slides(const Blueprint& model, bool hasExperts) {
  const Settings& config = model.config;
  if (!config.flag("use_sliding_window", false) ||
      config.size("sliding_window", model.context) >= model.context) {
    return false;
  }
  if (config.has("layer_types")) {
    return std::ranges::count(model.fullLayers(1, "sliding_attention"), false) > 0;
  }
  return hasExperts || config.count("max_window_layers", 0) < model.layers;
}

void addQwenAttention(Blueprint& model, AttentionForm form, bool hasExperts = false) {
  model.requireSilu();
  model.readDecoder();
  model.require(!slides(model, hasExperts), "it attends through a sliding window");
  declareRope(model, ropeOf(model.config));
  for (const std::string& block : model.blocks) {
    model.addNorms(block, {"attn_norm", "ffn_norm"});
    model.addAttention(block, form);
  }
}

void addQwenFeedForward(Blueprint& model) {
  for (const std::string& block : model.blocks) {
    model.addFeedForward(block, model.config.size("intermediate_size"));
  }
}

void addQwenExperts(Blueprint& model) {
  const Settings& config = model.config;
  model.require(config.size("decoder_sparse_step", 1) == 1 &&
                    (!config.has("mlp_only_layers") || config.numbers("mlp_only_layers").empty()),
                "its mlp_only_layers or decoder_sparse_step leave layers without experts");
  const std::int64_t experts =
      model.readExperts(config.has("num_experts") ? "num_experts" : "num_local_experts");
  const std::int64_t inner =
      model.declare("expert_feed_forward_length", config.size("moe_intermediate_size"));
  for (const std::string& block : model.blocks) model.addExperts(block, experts, inner);
}

void addGatedSharedExpert(Blueprint& model) {
  const std::int64_t inner = model.declare("expert_shared_feed_forward_length",
                                           model.config.size("shared_expert_intermediate_size"));
  model.result.names.emplace_back("shared_expert_gate", "ffn_gate_inp_shexp");
  for (const std::string& block : model.blocks) {
    model.addSharedExpert(block, inner);
    model.add(block + "ffn_gate_inp_shexp", {{1, model.width}});
  }
}

void describeQwen2(Blueprint& model) {
  addQwenAttention(model, {.qkvBiases = true});
  addQwenFeedForward(model);
}

void describeQwen3(Blueprint& model) {
  addQwenAttention(model, kQwen3Attention);
  addQwenFeedForward(model);
}

void describeQwen2Moe(Blueprint& model) {
  model.requireFlag("norm_topk_prob", false);
  addQwenAttention(model, {.qkvBiases = model.config.flag("qkv_bias", true)}, true);
  model.requireHeadsAsWideAsModel();
  model.result.head = Architecture::Head::Required;
  addQwenExperts(model);
  addGatedSharedExpert(model);
}

void describeQwen3Moe(Blueprint& model) {
  model.requireFlag("norm_topk_prob", true);
  addQwenAttention(model, kQwen3Attention, true);
  addQwenExperts(model);
}

/// Qwen3.5's linear attention. transformers puts the value heads of one key head side by side,
/// and llama.cpp goes through all key heads again and again.
class GatedDeltaNet {
 public:
  explicit GatedDeltaNet(Blueprint& model)
      : model_(model),
        kernel_(read("ssm.conv_kernel", "linear_conv_kernel_dim")),
        size_(read("ssm.state_size", "linear_key_head_dim")),
        keys_(read("ssm.group_count", "linear_num_key_heads")),
        values_(read("ssm.time_step_rank", "linear_num_value_heads")) {
    model.require(model.config.size("linear_value_head_dim") == size_,
                  "its linear_value_head_dim is not its linear_key_head_dim");
    if (values_ % keys_ != 0) model.config.damaged("has key heads that do not divide the values'");
    model.declare("ssm.inner_size", values_ * size_);
  }

  void addTo(const std::string& block) const {
    const std::int64_t width = model_.width;
    const std::int64_t inner = values_ * size_;
    const std::int64_t channels = 2 * keys_ * size_ + inner;
    addReordered(block + "attn_qkv.weight", {channels, width}, size_);
    addReordered(block + "attn_gate.weight", {inner, width}, size_);
    addReordered(block + "ssm_alpha.weight", {values_, width}, 1);
    addReordered(block + "ssm_beta.weight", {values_, width}, 1);
    addReordered(block + "ssm_dt.bias", {values_}, 1);
    addReordered(block + "ssm_a", {values_}, 1).cuts[0].change = [](float logarithm) {
      return -std::exp(logarithm);
    };
    addReordered(block + "ssm_conv1d.weight", {channels, kernel_}, size_).shape = {channels, 1,
                                                                                   kernel_};
    model_.add(block + "ssm_norm", {{size_}});
    Slot output{{width, inner}};
    if (values_ > keys_) {
      output.inputOrder = Turn{{width, keys_, values_ / keys_, size_}, {0, 2, 1, 3}, output.shape};
    }
    model_.add(block + "ssm_out", std::move(output));
  }

 private:
  std::int64_t read(std::string_view key, const char* setting) const {
    constexpr std::int64_t kLargest = 1 << 12;
    const std::int64_t value = model_.declare(key, model_.config.size(setting));
    if (value > kLargest) model_.config.damaged(std::string("has too large a ") + setting);
    return value;
  }

  /// The tensor ends in `rowsOfHead` rows for each value head.
  Slot& addReordered(const std::string& name, const std::vector<std::int64_t>& shape,
                     std::int64_t rowsOfHead) const {
    const std::int64_t row = shape.size() > 1 ? shape[1] : 1;
    const std::int64_t head = rowsOfHead * row;
    const std::int64_t start = shape[0] * row - values_ * head;
    Cut cut{.name = name, .shape = shape, .period = shape[0] * row, .runs = {{0, start}}};
    for (std::int64_t place = 0; place < values_; ++place) {
      const std::int64_t source = place % keys_ * (values_ / keys_) + place / keys_;
      cut.runs.push_back({start + source * head, start + (source + 1) * head});
    }
    Slot& slot = model_.result.slots[name] = {shape};
    slot.cuts.push_back(std::move(cut));
    return slot;
  }

  Blueprint& model_;
  std::int64_t kernel_;
  std::int64_t size_;
  std::int64_t keys_;
  std::int64_t values_;
};

/// A picture's three axes take turns at the frequencies. In a text they all count the tokens.
void declareRopeSections(Blueprint& model, const Rope& rope) {
  const std::vector<double> sections = rope.scaling.has("mrope_section")
                                           ? rope.scaling.numbers("mrope_section")
                                           : std::vector<double>{11, 11, 10};
  model.require(sections.size() == 3 && std::ranges::is_sorted(sections, std::greater()) &&
                    sections[2] >= std::max(1.0, sections[0] - 1) && sections[0] <= kLargestHead,
                "its mrope_section is not three even shares");
  std::vector<std::int32_t> padded(4);
  std::ranges::transform(sections, padded.begin(),
                         [](double share) { return static_cast<std::int32_t>(share); });
  model.declareList("rope.dimension_sections", padded);
}

void addQwen35Attention(Blueprint& model) {
  model.requireSilu();
  model.readDecoder();
  const Rope rope = ropeOf(model.config);
  declareRope(model, rope, {.partOfHead = true});
  declareRopeSections(model, rope);
  const std::vector<bool> full =
      model.fullLayers(model.config.size("full_attention_interval", 4), "linear_attention");
  const std::int64_t period = std::find(full.begin(), full.end(), true) - full.begin() + 1;
  model.require(full == everyLastOf(model.declare("full_attention_interval", period), model.layers),
                "its layers with full attention come at uneven intervals");
  model.leaveOut("^mtp");
  model.result.names = {{"post_attention_layernorm", "post_attention_norm"},
                        {"in_proj_qkv", "attn_qkv"},
                        {"in_proj_z", "attn_gate"},
                        {"in_proj_a", "ssm_alpha"},
                        {"in_proj_b", "ssm_beta"},
                        {"dt_bias", "ssm_dt.bias"},
                        {"A_log", "ssm_a"},
                        {"conv1d", "ssm_conv1d"},
                        {"linear_attn.norm", "ssm_norm"},
                        {"linear_attn.out_proj", "ssm_out"}};
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string& block = model.blocks[layer];
    model.addNorms(block, {"attn_norm", "post_attention_norm"});
    if (!full[layer]) continue;
    model.addAttention(block, kQwen3Attention);
    model.add(block + "attn_q", {{2 * model.heads * model.headSize, model.width}});  // And a gate.
  }
  model.addOneToNorms();
  const GatedDeltaNet linearAttention(model);
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    if (!full[layer]) linearAttention.addTo(model.blocks[layer]);
  }
}

void describeQwen35(Blueprint& model) {
  addQwen35Attention(model);
  addQwenFeedForward(model);
}

void describeQwen35Moe(Blueprint& model) {
  addQwen35Attention(model);
  addQwenExperts(model);
  addGatedSharedExpert(model);
}

}  // namespace

std::vector<ArchitectureRow> qwenRows() {
  constexpr const char* kMoe = R"({"norm_topk_prob": false, "sliding_window": 4096})";
  constexpr const char* kQwen35 = R"({"partial_rotary_factor": 0.25})";
  return {{"qwen2", "qwen2", describeQwen2, "{}", true},
          {"qwen3", "qwen3", describeQwen3, "{}", true},
          {"qwen2_moe", "qwen2moe", describeQwen2Moe, kMoe},
          {"qwen3_moe", "qwen3moe", describeQwen3Moe, kMoe},
          {"qwen3_5_text", "qwen35", describeQwen35, kQwen35},
          {"qwen3_5_moe_text", "qwen35moe", describeQwen35Moe, kQwen35}};
}

}  // namespace quantscope::gguf
