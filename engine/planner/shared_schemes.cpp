#include "engine/planner/shared_schemes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/architecture/model_spec.h"

namespace quantscope {
namespace {

/// Trained matrices that agree at the start, the middle and the end agree everywhere.
bool areCopies(const PreparedModel& model, std::size_t first, std::size_t second) {
  constexpr std::int64_t kProbedWeights = 4096;
  const TensorInfo& one = model.tensors()[first];
  const TensorInfo& other = model.tensors()[second];
  if (one.shape != other.shape || one.type != other.type) return false;
  const std::int64_t count = std::min(kProbedWeights, one.elements());
  std::vector<std::byte> ones(count * bytesOf(one.type));
  std::vector<std::byte> others(ones.size());
  const std::int64_t last = one.elements() - count;
  for (const std::int64_t start : {std::int64_t{0}, last / 2, last}) {
    model.read(first, start * bytesOf(one.type), ones);
    model.read(second, start * bytesOf(one.type), others);
    if (ones != others) return false;
  }
  return true;
}

bool isReadableMatrix(const TensorInfo& tensor) {
  return tensor.shape.size() == 2 && isFloating(tensor.type) && tensor.note.empty();
}

/// For each embedding or head, itself and its copies. A copy may have a name that tells no role, as
/// BERT's `cls.predictions.decoder`.
std::vector<std::vector<std::size_t>> tiedSets(const PreparedModel& model,
                                               const std::vector<bool>& taken) {
  std::vector<std::size_t> ends;
  std::vector<std::size_t> unknown;
  for (std::size_t i = 0; i < taken.size(); ++i) {
    if (taken[i] || !isReadableMatrix(model.tensors()[i])) continue;
    const LayerRole role = specOf(model.catalogue()).of(model.tensors()[i].name).place.role;
    if (role == LayerRole::Embedding || role == LayerRole::Head) ends.push_back(i);
    if (role == LayerRole::Other) unknown.push_back(i);
  }

  std::vector<std::vector<std::size_t>> sets;
  const auto joinCopies = [&](std::size_t tensor) {
    for (std::vector<std::size_t>& set : sets) {
      if (!areCopies(model, set.front(), tensor)) continue;
      set.push_back(tensor);
      return true;
    }
    return false;
  };
  for (const std::size_t tensor : ends) {
    if (!joinCopies(tensor)) sets.push_back({tensor});
  }
  for (const std::size_t tensor : unknown) joinCopies(tensor);
  std::erase_if(sets, [](const std::vector<std::size_t>& set) { return set.size() == 1; });
  return sets;
}

/// Joins the sets of tensors that the file itself ties, and of those that a runtime needs alike.
void joinSets(const PreparedModel& model, std::vector<std::vector<std::size_t>>& sets) {
  std::vector<std::size_t> setOf(model.tensors().size());
  for (std::size_t set = 0; set < sets.size(); ++set) {
    for (const std::size_t tensor : sets[set]) setOf[tensor] = set;
  }
  const auto join = [&](std::size_t tensor, std::size_t leader) {
    if (setOf[leader] == setOf[tensor]) return;
    for (const std::size_t member : std::exchange(sets[setOf[tensor]], {})) {
      setOf[member] = setOf[leader];
      sets[setOf[leader]].push_back(member);
    }
  };
  for (std::size_t tensor = 0; tensor < setOf.size(); ++tensor) {
    const std::string& name = model.tensors()[tensor].tiedTo;
    if (const auto holder = name.empty() ? std::nullopt : model.find(name)) join(tensor, *holder);
  }
  if (const Arrangement* arrangement = arrangementOf(model)) {
    for (const UniformSet& set : arrangement->uniformSets()) {
      for (const std::size_t tensor : set.tensors) join(tensor, set.tensors.front());
    }
  }
  std::erase_if(sets, [](const std::vector<std::size_t>& set) { return set.empty(); });
}

}  // namespace

std::vector<std::vector<std::size_t>> setsSharingAScheme(const PreparedModel& model,
                                                         const Target& target) {
  if (target.oneScheme) {
    std::vector<std::size_t> all(model.tensors().size());
    std::iota(all.begin(), all.end(), 0);
    return {all};
  }
  std::vector<std::vector<std::size_t>> sets = model.catalogue().fusedSets;
  std::vector<bool> inSet(model.tensors().size());
  for (const std::vector<std::size_t>& set : sets) {
    for (const std::size_t tensor : set) inSet[tensor] = true;
  }
  for (const std::vector<std::size_t>& set : tiedSets(model, inSet)) {
    for (const std::size_t tensor : set) inSet[tensor] = true;
    sets.push_back(set);
  }
  for (std::size_t tensor = 0; tensor < inSet.size(); ++tensor) {
    if (!inSet[tensor]) sets.push_back({tensor});
  }
  joinSets(model, sets);
  return sets;
}

}  // namespace quantscope
