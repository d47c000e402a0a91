#include "engine/targets/gguf/tensor_rules.h"

#include <algorithm>

#include "kernels/schemes/traits.h"

namespace quantscope::gguf {
namespace {

/// Each may stand anywhere in a name.
constexpr std::string_view kFloatingParts[] = {
    "_norm.weight", "ffn_gate_inp.weight",
    // Positions.
    "position_embd", "token_types.weight", "attn_rel_b.weight", "sam.pos_embd", ".rel_pos",
    // Convolutions.
    "conv1d", "shortconv.conv.weight", "conv.dw.weight", "conv.pw1.weight", "conv.pw2.weight",
    "conv_dw.weight", "sam.neck.", "sam.net_", ".patch_embd", ".patch_merger",
    // Gemma 3n.
    "altup", "laurel", "per_layer_model_proj",
    // RWKV.
    "time_mix_first.", "time_mix_w0.", "time_mix_w1.", "time_mix_w2.", "time_mix_v0.",
    "time_mix_v1.", "time_mix_v2.", "time_mix_a0.", "time_mix_a1.", "time_mix_a2.", "time_mix_g1.",
    "time_mix_g2.", "time_mix_decay_w1.", "time_mix_decay_w2.", "time_mix_lerp_fused."};

}  // namespace

const GgufType* typeOf(const Scheme& scheme) {
  if (const std::optional<FloatType> cast = castTypeOf(scheme)) {
    if (*cast == FloatType::F32) return ggufTypeNamed("float32");
    return ggufTypeNamed(*cast == FloatType::F16 ? "float16" : "bfloat16");
  }
  const GgufType* type = ggufTypeNamed(scheme.type->name);
  return type && type->isScheme && !scheme.has(Flag::Planar) ? type : nullptr;
}

const std::string& storedName(const TensorInfo& tensor) {
  return tensor.exportName.empty() ? tensor.name : tensor.exportName;
}

bool staysFloating(std::string_view name) {
  return std::ranges::any_of(kFloatingParts, [&](std::string_view part) {
    return name.find(part) != std::string_view::npos;
  });
}

std::string_view reasonToLeaveAlone(const TensorInfo& tensor) {
  if (tensor.shape.empty() || tensor.elements() == tensor.shape.back()) {
    return "llama.cpp takes only matrices quantized";
  }
  const std::string& name = storedName(tensor);
  if (!name.ends_with("weight")) return "llama.cpp takes only weights quantized";
  return staysFloating(name) ? "llama.cpp needs it as it is" : "";
}

}  // namespace quantscope::gguf
