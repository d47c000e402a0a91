// BART, Whisper and the other models with an encoder and a decoder.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> encoderDecodersFamilies() {
  return {
      {.modelTypes =
           "audioflamingo3 bart bigbird_pegasus blenderbot blenderbot-small "
           "encoder-decoder glmasr granite_speech granite_speech_plus led m2m_100 marian "
           "mbart moss_transcribe_diarize musicflamingo mvp omniasr pegasus pegasus_x "
           "plbart prophetnet qwen2_audio qwen3_asr speech-encoder-decoder speech_to_text "
           "voxtral"},
      {.modelTypes = "canary moonshine whisper", .head = "proj_out"},
      {.modelTypes = "speecht5",
       .notLinear = "pe_k",
       .floatLayers = "feature_projection.projection"},
      {.modelTypes = "fsmt", .head = "output_projection"},
      {.modelTypes = "nllb-moe seamless_m4t seamless_m4t_v2", .irregularLayers = "fc2"},
      {.modelTypes = "cohere_asr",
       .head = "log_softmax.mlp.layer0 proj_out",
       .renames = "encoder_decoder_proj>decoder.proj transf_decoder._decoder>decoder "
                  "first_sub_layer>self_attn second_sub_layer>encoder_attn third_sub_layer>mlp "
                  "query_net>q_proj key_net>k_proj value_net>v_proj out_projection>o_proj "
                  "dense_in>fc1 dense_out>fc2 linear_q>q_proj linear_k>k_proj linear_v>v_proj "
                  "linear_out>o_proj linear_pos>relative_k_proj pre_encode.out>subsampling.linear"},
  };
}

}  // namespace quantscope
