#include "engine/targets/folder/fused_sets.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "engine/architecture/model_spec.h"
#include "engine/architecture/module_path.h"
#include "kernels/platform/stop_point.h"

namespace quantscope {
namespace {

/// Modules of one owner that vLLM joins into one matrix.
struct Siblings {
  std::string_view modules;
  std::string_view modelTypes;  ///< Empty for all.
};

// The first row that has a module counts. Rows that start alike are one set.
constexpr Siblings kSiblings[] = {
    {"q_proj g_proj", "olmo_hybrid"},
    {"q_proj b_proj f_a_proj", "kimi_linear"},
    {"q_proj b_proj f_a_proj g_a_proj", "glm5_next glm5_next_text"},
    {"q_proj b_proj", "bailing_hybrid"},
    {"q_proj output_gate_proj", "beam"},
    {"q_proj index_q_proj index_k_proj", "minimax_m3_vl minimax_m3_vl_text"},
    {"q_proj k_proj v_proj"},
    {"query key value"},
    {"wq wk wv weights_proj"},
    {"query_net key_net value_net"},
    {"key_proj value_proj"},
    {"wq_du wk_dv wv_dv wr_du"},
    {"q_a_proj kv_a_proj_with_mqa"},
    {"wq_a wkv wgate"},
    {"in_proj_qkv in_proj_z"},
    {"in_proj_b in_proj_a"},
    {"gate_proj up_proj dense_h_to_4h"},
    {"w1 w3"},
    {"fc1 fc3"},
    {"c_fc_0 c_fc_1"},
};

bool namesAmong(std::string_view words, std::string_view word) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

/// The same for all members of a set. Empty for a layer that stands alone.
std::string setKeyOf(const ModelSpec& spec, const TensorInfo& tensor, std::string_view modelType) {
  if (!spec.of(tensor.name).whyFloat.empty()) return {};
  if (const std::size_t start = tensor.name.find(".experts.");
      start != std::string::npos && placeOf(tensor.name).expert) {
    return tensor.name.substr(0, start) + ".experts.";
  }
  const std::string module(moduleOf(tensor.name));
  const std::size_t leaf = module.rfind('.') + 1;
  const auto* const row = std::ranges::find_if(kSiblings, [&](const Siblings& siblings) {
    return namesAmong(siblings.modules, module.substr(leaf)) &&
           (siblings.modelTypes.empty() || namesAmong(siblings.modelTypes, modelType));
  });
  if (row == std::end(kSiblings)) return {};
  return module.substr(0, leaf).append(row->modules.substr(0, row->modules.find(' ')));
}

}  // namespace

void markFusedSets(Contents& contents) {
  std::map<std::string, std::vector<TensorInfo*>> sets;
  const ModelConfig* config = specOf(contents).config();
  const std::string modelType = config != nullptr ? config->modelType : "";
  for (StoredTensor& tensor : contents.tensors) {
    stopPoint();
    sets[setKeyOf(specOf(contents), tensor.info, modelType)].push_back(&tensor.info);
  }
  std::size_t count = 0;
  for (const auto& [key, members] : sets) {
    if (key.empty() || members.size() < 2) continue;
    for (TensorInfo* member : members) member->fusedSet = count;
    ++count;
  }
}

}  // namespace quantscope
