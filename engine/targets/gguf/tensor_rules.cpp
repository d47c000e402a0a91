#include "engine/targets/gguf/tensor_rules.h"

#include <algorithm>
#include <array>

#include "engine/architecture/model_spec.h"
#include "engine/calibration/head_inputs.h"
#include "kernels/schemes/traits.h"

namespace quantscope::gguf {
namespace {

/// Each may stand anywhere in a name.
constexpr std::string_view kFloatingParts[] = {
    "_norm.weight",
    // Routers, gates and indexers.
    "ffn_gate_inp.weight", "ffn_gate_tid2eid.weight", "engram_gate.weight", "indexer.k_proj.weight",
    "indexer.q_proj.weight",
    // Audio codebooks.
    "a.gen.wav.quant.", "a.rvq.codebook", "mm.a.code_embd",
    // Positions.
    "position_embd", "token_types.weight", "attn_rel_b.weight", "sam.pos_embd", ".rel_pos",
    // Convolutions.
    "conv1d", "shortconv.conv.weight", "conv.dw.weight", "conv.pw1.weight", "conv.pw2.weight",
    "conv_dw", "conv2d_spatial.weight", "sam.neck.", "sam.net_", ".patch_embd", ".patch_merger",
    // Gemma 3n.
    "altup", "laurel", "per_layer_model_proj",
    // RWKV.
    "time_mix_first.", "time_mix_w0.", "time_mix_w1.", "time_mix_w2.", "time_mix_v0.",
    "time_mix_v1.", "time_mix_v2.", "time_mix_a0.", "time_mix_a1.", "time_mix_a2.", "time_mix_g1.",
    "time_mix_g2.", "time_mix_decay_w1.", "time_mix_decay_w2.", "time_mix_lerp_fused."};

/// Parts that other architectures have as ordinary matrices. One that starts with ^ starts the
/// name.
struct OwnFloatingParts {
  std::string_view architecture;
  std::array<std::string_view, 14> parts;
};

constexpr OwnFloatingParts kOwnFloatingParts[] = {
    {"glm5-next",
     {"hc_", "indexer.attn_q_b", "indexer.attn_k", "indexer.proj", "indexer_compressor_gate",
      "indexer_compressor_ape", "ssm_f_a.weight", "ssm_f_b.weight", "ssm_g_a.weight",
      "ssm_g_b.weight", "ssm_beta.weight", "attn_kv_a_mqa.weight", "attn_k_b.weight",
      "attn_v_b.weight"}},
    {"inkling2",
     {"_conv.weight", "_clip.weight", "_res_query.weight", "attn_rel_bias.weight", ".loop_"}},
    {"kimi-k31", {"indexer.attn_q_b", "indexer.attn_k", "indexer.proj"}},
    {"limite", {"attn_gate.weight", "attn_ve_gate.weight", "mudd_"}},
    {"metis16", {"^depth_mem_", "^cont_", "stream_embd", "attn_pass_lora", "ffn_exp_embd", "hc_"}},
    {"vllm-decision2", {"^decision."}},
    {"xing4_0", {"hc_"}},
    {"zaya1", {"ffn_router_", "cca_conv_grp"}}};

}  // namespace

const GgufType* typeOf(const Scheme& scheme) {
  if (const std::optional<FloatType> cast = castTypeOf(scheme)) {
    if (*cast == FloatType::F32) return ggufTypeNamed("float32");
    return ggufTypeNamed(*cast == FloatType::F16 ? "float16" : "bfloat16");
  }
  if (scheme.has(Flag::Planar) || scheme.has(Flag::Scaled)) return nullptr;
  return ggufTypeOfScheme(scheme.type->name);
}

bool leansOnImportance(const Scheme& scheme) {
  const std::string& name = scheme.type->name;
  return name.starts_with("iq1") || name.starts_with("iq2") || name == "iq3_xxs";
}

const std::string& storedName(const TensorInfo& tensor) {
  return tensor.exportName.empty() ? tensor.name : tensor.exportName;
}

bool staysFloating(std::string_view name, std::string_view architecture) {
  const auto isInName = [&](std::string_view part) {
    if (part.starts_with('^')) return name.starts_with(part.substr(1));
    return !part.empty() && name.find(part) != std::string_view::npos;
  };
  if (architecture == "inkling2_loop") architecture = "inkling2";
  const auto* const own =
      std::ranges::find(kOwnFloatingParts, architecture, &OwnFloatingParts::architecture);
  return std::ranges::any_of(kFloatingParts, isInName) ||
         (own != std::end(kOwnFloatingParts) && std::ranges::any_of(own->parts, isInName));
}

std::string_view reasonToLeaveAlone(const TensorInfo& tensor, std::string_view architecture) {
  if (tensor.shape.empty() || tensor.elements() == tensor.shape.back()) {
    return "llama.cpp takes only matrices quantized";
  }
  const std::string& name = storedName(tensor);
  if (!name.ends_with("weight")) return "llama.cpp takes only weights quantized";
  return staysFloating(name, architecture) ? "llama.cpp needs it as it is" : "";
}

std::string architectureOf(const Catalogue& model) {
  const auto found = model.metadata.find("general.architecture");
  return found == model.metadata.end() ? "" : found->second;
}

std::optional<std::size_t> headOf(const PreparedModel& model) {
  if (const auto head = model.find(specOf(model.catalogue()).head())) return head;
  return quantscope::headOf(model, model.calibrations);
}

}  // namespace quantscope::gguf
