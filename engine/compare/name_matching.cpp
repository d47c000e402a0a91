#include "engine/compare/name_matching.h"

#include <algorithm>
#include <functional>
#include <string>
#include <unordered_map>

#include "engine/architecture/model_spec.h"

namespace quantscope {
namespace {

/// What a tensor is matched by. Empty if it cannot be in this way.
using Key = std::function<std::string(const TensorInfo&)>;

/// Marked, since a name may be empty.
std::string exportedName(const TensorInfo& tensor) {
  return '=' + (tensor.exportName.empty() ? tensor.name : tensor.exportName);
}

Key ggufNameIn(const Model& model) {
  return [&spec = specOf(model.catalogue())](const TensorInfo& tensor) {
    return spec.ggufNameOf(tensor.name).value_or("");
  };
}

std::string kerasName(const TensorInfo& tensor) {
  return tensor.label.part.empty() ? tensor.name : tensor.label.layer + '/' + tensor.label.part;
}

/// A number is part of a tensor's place, never a wrapper's prefix.
Key withoutPrefix(int parts) {
  return [parts](const TensorInfo& tensor) {
    std::string_view name = tensor.name;
    for (int part = 0; part < parts; ++part) {
      const std::size_t end = name.find_first_of("./");
      if (end == std::string_view::npos || name.find_first_not_of("0123456789") == end) {
        return std::string();
      }
      name.remove_prefix(end + 1);
    }
    return std::string(name);
  };
}

/// The tensors that are not taken, by their keys, but for those that share one.
std::unordered_map<std::string, std::size_t> uniqueKeys(const Model& model,
                                                        const std::vector<bool>& taken,
                                                        const Key& keyOf) {
  constexpr std::size_t kRepeated = SIZE_MAX;
  std::unordered_map<std::string, std::size_t> keys;
  for (std::size_t tensor = 0; tensor < taken.size(); ++tensor) {
    std::string key = taken[tensor] ? "" : keyOf(model.tensors()[tensor]);
    if (key.empty()) continue;
    const auto [entry, isNew] = keys.emplace(std::move(key), tensor);
    if (!isNew) entry->second = kRepeated;
  }
  std::erase_if(keys, [](const auto& entry) { return entry.second == kRepeated; });
  return keys;
}

}  // namespace

bool hasGgufNames(const Model& model) {
  return std::ranges::any_of(model.tensors(), [](const TensorInfo& tensor) {
    return tensor.name.starts_with("blk.") || tensor.name == "token_embd.weight";
  });
}

std::vector<std::optional<std::size_t>> matchNames(const Model& original, const Model& other) {
  std::vector<std::optional<std::size_t>> matches(original.tensors().size());
  std::vector<bool> oursTaken(matches.size());
  std::vector<bool> theirsTaken(other.tensors().size());
  const auto matchBy = [&](const Key& ofOriginal, const Key& ofOther) {
    const auto theirs = uniqueKeys(other, theirsTaken, ofOther);
    for (const auto& [key, tensor] : uniqueKeys(original, oursTaken, ofOriginal)) {
      const auto found = theirs.find(key);
      if (found == theirs.end()) continue;
      matches[tensor] = found->second;
      oursTaken[tensor] = true;
      theirsTaken[found->second] = true;
    }
  };
  matchBy(exportedName, exportedName);
  if (hasGgufNames(original) != hasGgufNames(other))
    matchBy(ggufNameIn(original), ggufNameIn(other));
  matchBy(kerasName, kerasName);
  for (const int parts : {1, 2}) {
    matchBy(withoutPrefix(parts), withoutPrefix(0));
    matchBy(withoutPrefix(0), withoutPrefix(parts));
  }
  return matches;
}

}  // namespace quantscope
