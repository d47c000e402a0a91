#include "engine/targets/folder/fused_sets.h"

#include <map>
#include <vector>

#include "engine/architecture/place.h"
#include "engine/targets/folder/linear_layers.h"

namespace quantscope {
namespace {

/// The same for all members of a set. Empty for a layer that stands alone.
std::string setKeyOf(const TensorInfo& tensor) {
  using enum LayerRole;
  if (!whyNotLinear(tensor).empty()) return {};
  if (std::string experts = expertsOf(tensor.name); !experts.empty()) return experts;
  const std::string module = moduleOf(tensor);
  const std::string owner = module.substr(0, module.rfind('.') + 1);
  const LayerRole role = placeOf(tensor.name).role;
  if (role == Query || role == Key || role == Value) return owner + " attention";
  if (role == Gate || role == Up) return owner + " gate";
  const bool latent = module.ends_with(".q_a_proj") || module.ends_with(".kv_a_proj_with_mqa");
  return latent ? owner + " latent" : "";
}

}  // namespace

std::string expertsOf(const std::string& name) {
  constexpr std::string_view kExperts = ".experts.";
  const std::size_t start = name.find(kExperts);
  return start != name.npos && placeOf(name).expert ? name.substr(0, start + kExperts.size()) : "";
}

void markFusedSets(Contents& contents) {
  std::map<std::string, std::vector<TensorInfo*>> sets;
  for (StoredTensor& tensor : contents.tensors) sets[setKeyOf(tensor.info)].push_back(&tensor.info);
  std::size_t count = 0;
  for (const auto& [key, members] : sets) {
    if (key.empty() || members.size() < 2) continue;
    for (TensorInfo* member : members) member->fusedSet = count;
    ++count;
  }
}

}  // namespace quantscope
