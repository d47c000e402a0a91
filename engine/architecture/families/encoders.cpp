// Encoders of text and sound that descend from neither BERT nor wav2vec 2.0.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> encodersFamilies() {
  return {
      {.modelTypes = "canine dpr embedding_gemma2 embedding_gemma2_text eurobert hubert lasr_ctc "
                     "lilt markuplm moss_transcribe_diarize_audio nemotron3_5_asr "
                     "nemotron_asr_streaming openai_privacy_filter parakeet_ctc parakeet_rnnt "
                     "parakeet_tdt perceiver qwen2_audio_encoder sew sew-d splinter vits "
                     "voxtral_encoder"},
      {.modelTypes = "flaubert xlm", .head = "pred_layer.proj"},
      {.modelTypes = "fastspeech2_conformer funnel", .loadsPlainWeights = true},
      {.modelTypes = "neomme", .head = "unembedding_projection", .loadsPlainWeights = true},
  };
}

}  // namespace quantscope
