// BERT, as an embedding model.

#include "engine/targets/gguf/architectures/rows.h"

namespace quantscope::gguf {
namespace {

void describeBert(Blueprint& model) {
  const Settings& config = model.config;
  model.requireText("hidden_act", {"gelu", "gelu_new", "gelu_pytorch_tanh"});
  model.requireText("position_embedding_type", {"absolute"});
  model.requireFlag("is_decoder", false);

  model.readLayers("num_hidden_layers");
  const std::int64_t context =
      model.declare("context_length", config.size("max_position_embeddings", 512));
  model.width = model.declare("embedding_length", config.size("hidden_size"));
  const std::int64_t inner = model.declare("feed_forward_length", config.size("intermediate_size"));
  model.heads = model.declare("attention.head_count", config.size("num_attention_heads"));
  model.keyHeads = model.heads;
  model.headSize = model.width / model.heads;
  model.requireHeadsAsWideAsModel();
  model.declareFloat("attention.layer_norm_epsilon", config.positive("layer_norm_eps", 1e-12));
  model.declareFlag("attention.causal", false);
  const std::int64_t types = config.size("type_vocab_size", 2);
  model.metadata.setCount("tokenizer.ggml.token_type_count", types);

  model.leaveOut("pooler ^cls");
  model.result.names = {{"position_embeddings", "position_embd"},
                        {"token_type_embeddings", "token_types"},
                        {"embeddings.LayerNorm", "token_embd_norm"},
                        {"attention.output.LayerNorm", "attn_output_norm"},
                        {"output.LayerNorm", "layer_output_norm"}};
  model.add("token_embd", {{model.result.vocabulary, model.width}});
  model.add("position_embd", {{context, model.width}});
  model.add("token_types", {{types, model.width}});
  model.add("token_embd_norm", {{model.width}}, true);
  for (const std::string& block : model.blocks) {
    model.addAttention(block, {.qkvBiases = true, .outputBias = true});
    model.add(block + "attn_output_norm", {{model.width}}, true);
    model.add(block + "ffn_up", {{inner, model.width}}, true);
    model.add(block + "ffn_down", {{model.width, inner}}, true);
    model.add(block + "layer_output_norm", {{model.width}}, true);
  }
}

}  // namespace

std::vector<ArchitectureRow> bertRows() { return {{"bert", "bert", describeBert, "{}", true}}; }

}  // namespace quantscope::gguf
