// Llama and its near relatives.

#include "engine/targets/gguf/architectures/rows.h"

namespace quantscope::gguf {
namespace {

constexpr RopeSupport kLlamaRope{.types = "linear yarn llama3"};

void addLlamaLayers(Blueprint& model, bool mayHaveBiases) {
  model.requireSilu();
  const bool biases = mayHaveBiases && model.config.flag("attention_bias", false);
  for (const std::string& block : model.blocks) {
    model.addNorms(block, {"attn_norm", "ffn_norm"});
    model.addAttention(block, {.pairsNeighbours = true, .qkvBiases = biases, .outputBias = biases});
    model.addFeedForward(block, model.config.size("intermediate_size"),
                         mayHaveBiases && model.config.flag("mlp_bias", false));
  }
}

void describeLlama(Blueprint& model) {
  model.readDecoder();
  declareRope(model, ropeOf(model.config), kLlamaRope);
  addLlamaLayers(model, true);
}

void describeMistral(Blueprint& model) {
  model.readDecoder();
  declareRope(model, ropeOf(model.config), kLlamaRope);
  model.endContextAtWindow();
  addLlamaLayers(model, false);
}

void describeMixtral(Blueprint& model) {
  model.requireSilu();
  model.readDecoder();
  declareRope(model, ropeOf(model.config, 1e6), kLlamaRope);
  model.endContextAtWindow();
  const std::int64_t experts = model.readExperts("num_local_experts");
  for (const std::string& block : model.blocks) {
    model.addNorms(block, {"attn_norm", "ffn_norm"});
    model.addAttention(block, {.pairsNeighbours = true});
    model.addExperts(block, experts, model.config.size("intermediate_size"));
  }
}

void describeGranite(Blueprint& model) {
  describeLlama(model);
  model.declareFloat("attention.scale", model.config.positive("attention_multiplier", 1));
  model.declareFloat("embedding_scale", model.config.positive("embedding_multiplier", 1));
  model.declareFloat("residual_scale", model.config.positive("residual_multiplier", 1));
  model.declareFloat("logit_scale", model.config.positive("logits_scaling", 1));
}

void describeSmolLm3(Blueprint& model) {
  for (const char* flag : {"attention_bias", "mlp_bias", "use_sliding_window"}) {
    model.requireFlag(flag, false);
  }
  model.readDecoder();
  declareRope(model, ropeOf(model.config, 2e6));
  std::vector<bool> unrotated =
      everyLastOf(model.config.size("no_rope_layer_interval", 4), model.layers);
  if (model.config.has("no_rope_layers")) {
    unrotated.clear();
    // In spite of the name, 1 marks a layer that has a rope.
    for (const double mark : model.config.numbers("no_rope_layers")) unrotated.push_back(mark == 0);
    unrotated.resize(model.layers);
  }
  model.require(unrotated == everyLastOf(4, model.layers),
                "its no_rope_layers are not the last of every 4");
  addLlamaLayers(model, false);
}

void describeOlmo2(Blueprint& model) {
  model.requireSilu();
  model.requireFlag("attention_bias", false);
  model.readDecoder();
  model.requireHeadsAsWideAsModel();
  declareRope(model, ropeOf(model.config));
  model.result.head = Architecture::Head::Required;
  model.result.names = {{"post_attention_layernorm", "post_attention_norm"},
                        {"post_feedforward_layernorm", "post_ffw_norm"}};
  for (const std::string& block : model.blocks) {
    model.addNorms(block, {"attn_q_norm", "post_attention_norm", "post_ffw_norm"});
    model.add(block + "attn_k_norm", {{model.keyHeads * model.headSize}});
    model.addAttention(block, {});
    model.addFeedForward(block, model.config.size("intermediate_size"));
  }
}

void describePhi3(Blueprint& model) {
  model.requireSilu();
  model.readDecoder();
  model.requireHeadsAsWideAsModel();
  Rope rope = ropeOf(model.config);
  if (rope.type == "su" || rope.type == "yarn") rope.type = "longrope";  // Its earlier names.
  declareRope(model, rope, {.types = "longrope", .partOfHead = true});
  model.endContextAtWindow();
  model.result.names = {{"gate_up_proj", "ffn_up"}};
  const std::int64_t width = model.width;
  const std::int64_t inner = model.config.size("intermediate_size");
  for (const std::string& block : model.blocks) {
    model.addNorms(block, {"attn_norm", "ffn_norm"});
    model.add(block + "attn_qkv", {{width + 2 * model.keyHeads * model.headSize, width}});
    model.add(block + "attn_output", {{width, width}});
    model.add(block + "ffn_up", {{2 * inner, width}});
    model.add(block + "ffn_down", {{width, inner}});
  }
}

}  // namespace

std::vector<ArchitectureRow> llamaRows() {
  return {
      {"llama", "llama", describeLlama, R"({"vocab_size": 32000, "intermediate_size": 11008})",
       true},
      {"mistral", "llama", describeMistral,
       R"({"vocab_size": 32000, "intermediate_size": 14336, "max_position_embeddings": 131072})",
       true},
      {"mixtral", "llama", describeMixtral, R"({"rms_norm_eps": 1e-5, "num_key_value_heads": 8})"},
      {"granite", "granite", describeGranite},
      {"smollm3", "smollm3", describeSmolLm3,
       R"({"tie_word_embeddings": true, "num_key_value_heads": 4})"},
      {"olmo2", "olmo2", describeOlmo2, R"({"rms_norm_eps": 1e-5})"},
      {"phi3", "phi3", describePhi3,
       R"({"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096})"}};
}

}  // namespace quantscope::gguf
