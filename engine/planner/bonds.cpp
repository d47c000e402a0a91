#include "engine/planner/bonds.h"

#include <algorithm>
#include <numeric>

#include "engine/model/place.h"

namespace quantscope {
namespace {

/// Trained matrices that agree at the start, the middle and the end agree everywhere.
bool areCopies(const Model& model, std::size_t first, std::size_t second) {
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

}  // namespace

Ends endsOf(const Model& model) {
  Ends ends;
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    const TensorInfo& tensor = model.tensors()[i];
    if (tensor.shape.size() != 2 || !isFloating(tensor.type) || !tensor.note.empty()) continue;
    const LayerRole role = placeOf(tensor.name).role;
    if (role == LayerRole::Embedding) ends.embedding = i;
    if (role == LayerRole::Head) ends.head = i;
  }
  if (!ends.head) ends.head = ends.embedding;
  return ends;
}

std::vector<std::vector<std::size_t>> bondedSets(const Model& model, const Target& target) {
  if (target.oneScheme) {
    std::vector<std::size_t> all(model.tensors().size());
    std::iota(all.begin(), all.end(), 0);
    return {all};
  }
  std::vector<std::vector<std::size_t>> sets = model.catalogue().fusedSets;
  if (const Ends ends = endsOf(model); ends.embedding && ends.head != ends.embedding &&
                                       areCopies(model, *ends.embedding, *ends.head)) {
    sets.push_back({*ends.embedding, *ends.head});
  }
  std::vector<bool> bonded(model.tensors().size());
  for (const std::vector<std::size_t>& set : sets) {
    for (const std::size_t tensor : set) bonded[tensor] = true;
  }
  for (std::size_t tensor = 0; tensor < bonded.size(); ++tensor) {
    if (!bonded[tensor]) sets.push_back({tensor});
  }
  return sets;
}

}  // namespace quantscope
