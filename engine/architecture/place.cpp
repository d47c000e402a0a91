#include "engine/architecture/place.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/text.h"

namespace quantscope {
namespace {

using enum LayerRole;

/// A module, by the end of its path.
struct Module {
  std::string_view path;
  std::string_view ggufName;
  LayerRole role = Other;
};

constexpr Module kOuterModules[] = {
    {"embed_tokens", "token_embd", Embedding},
    {"wte", "token_embd", Embedding},
    {"word_embeddings", "token_embd", Embedding},
    {"shared", "token_embd", Embedding},
    {"lm_head", "output", Head},
    {"wpe", "position_embd"},
    {"norm", "output_norm"},
    {"ln_f", "output_norm"},
};

constexpr Module kLayerModules[] = {
    {"q_proj", "attn_q", Query},
    {"query", "attn_q", Query},
    {"k_proj", "attn_k", Key},
    {"key", "attn_k", Key},
    {"v_proj", "attn_v", Value},
    {"value", "attn_v", Value},
    {"c_attn", "attn_qkv", QueryKeyValue},
    {"qkv_proj", "attn_qkv", QueryKeyValue},
    {"qkv", "attn_qkv", QueryKeyValue},
    {"query_key_value", "attn_qkv", QueryKeyValue},
    {"o_proj", "attn_output", AttentionOutput},
    {"out_proj", "attn_output", AttentionOutput},
    {"attn.c_proj", "attn_output", AttentionOutput},
    {"attention.output.dense", "attn_output", AttentionOutput},
    {"gate_proj", "ffn_gate", Gate},
    {"w1", "ffn_gate", Gate},
    {"up_proj", "ffn_up", Up},
    {"w3", "ffn_up", Up},
    {"c_fc", "ffn_up", Up},
    {"fc1", "ffn_up", Up},
    {"intermediate.dense", "ffn_up", Up},
    {"gate_up_proj", "ffn_gate_up", GateUp},
    {"down_proj", "ffn_down", Down},
    {"w2", "ffn_down", Down},
    {"mlp.c_proj", "ffn_down", Down},
    {"fc2", "ffn_down", Down},
    {"output.dense", "ffn_down", Down},
    {"gate", "ffn_gate_inp", Router},
    {"router", "ffn_gate_inp", Router},
    {"input_layernorm", "attn_norm"},
    {"ln_1", "attn_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"ln_2", "ffn_norm"},
    {"q_norm", "attn_q_norm"},
    {"k_norm", "attn_k_norm"},
};

constexpr std::string_view kStacked = "_exps";
constexpr std::string_view kShared = "_shexp";

struct ParsedName {
  Place place;
  const Module* module = nullptr;
  bool inSharedExpert = false;
  bool isBias = false;
};

bool removeSuffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

bool endsInPath(std::string_view name, std::string_view path) {
  return removeSuffix(name, path) && (name.empty() || name.back() == '.');
}

void readNumbers(std::string_view name, Place& place) {
  for (std::string_view before; !name.empty();) {
    const std::string_view part = name.substr(0, name.find('.'));
    name.remove_prefix(std::min(name.size(), part.size() + 1));
    if (const int number = parseNumber<int>(part).value_or(-1); number >= 0) {
      std::optional<int>& slot = before == "experts" ? place.expert : place.depth;
      if (!slot) slot = number;
    }
    place.inExperts |= part == "experts";
    before = part;
  }
}

ParsedName parse(std::string_view name) {
  ParsedName parsed;
  parsed.isBias = removeSuffix(name, ".bias");
  if (!parsed.isBias) removeSuffix(name, ".weight");
  readNumbers(name, parsed.place);
  parsed.place.inExperts |= removeSuffix(name, kStacked);
  parsed.inSharedExpert =
      removeSuffix(name, kShared) || name.find(".shared_expert") != std::string_view::npos;

  const auto find = [&](const auto& modules) {
    const auto found = std::ranges::find_if(modules, [&](const Module& module) {
      return endsInPath(name, module.path) ||
             (parsed.place.depth ? name.starts_with("blk.") && endsInPath(name, module.ggufName)
                                 : name == module.ggufName);
    });
    return found == std::end(modules) ? nullptr : &*found;
  };
  parsed.module = parsed.place.depth ? find(kLayerModules) : find(kOuterModules);
  if (parsed.module) parsed.place.role = parsed.module->role;
  return parsed;
}

}  // namespace

Place placeOf(std::string_view name) { return parse(name).place; }

std::string_view toString(LayerRole role) {
  constexpr std::string_view kNames[] = {"embedding", "q",    "k",    "v",       "qkv",
                                         "o",         "gate", "up",   "gate+up", "down",
                                         "router",    "head", "other"};
  static_assert(std::size(kNames) == static_cast<std::size_t>(Other) + 1);
  return kNames[static_cast<std::size_t>(role)];
}

std::optional<std::string> ggufNameOf(std::string_view name) {
  const ParsedName parsed = parse(name);
  if (!parsed.module) return std::nullopt;
  const Place& place = parsed.place;
  const std::string_view kind = place.inExperts ? kStacked : parsed.inSharedExpert ? kShared : "";
  return fmt::format("{}{}{}.{}", place.depth ? fmt::format("blk.{}.", *place.depth) : "",
                     parsed.module->ggufName, kind, parsed.isBias ? "bias" : "weight");
}

}  // namespace quantscope
