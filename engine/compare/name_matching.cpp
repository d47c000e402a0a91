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

std::string exportedName(const TensorInfo& tensor) {
  return tensor.exportName.empty() ? tensor.name : tensor.exportName;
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

class Matcher {
 public:
  Matcher(const Model& original, const Model& other)
      : matches(original.tensors().size()),
        original_{original, std::vector<bool>(original.tensors().size())},
        other_{other, std::vector<bool>(other.tensors().size())} {}

  void matchBy(const Key& ofOriginal, const Key& ofOther) {
    const auto theirs = other_.uniqueKeys(ofOther);
    for (const auto& [key, tensor] : original_.uniqueKeys(ofOriginal)) {
      const auto found = theirs.find(key);
      if (found == theirs.end()) continue;
      matches[tensor] = found->second;
      original_.taken[tensor] = true;
      other_.taken[found->second] = true;
    }
  }

  std::vector<std::optional<std::size_t>> matches;

 private:
  struct Side {
    const Model& model;
    std::vector<bool> taken;

    std::unordered_map<std::string, std::size_t> uniqueKeys(const Key& keyOf) const {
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
  };

  Side original_;
  Side other_;
};

}  // namespace

bool hasGgufNames(const Model& model) {
  return std::ranges::any_of(model.tensors(), [](const TensorInfo& tensor) {
    return tensor.name.starts_with("blk.") || tensor.name == "token_embd.weight";
  });
}

std::vector<std::optional<std::size_t>> matchNames(const Model& original, const Model& other) {
  const Key marked = [](const TensorInfo& tensor) { return '=' + exportedName(tensor); };
  Matcher matcher(original, other);
  matcher.matchBy(marked, marked);  // Marked, since a name may be empty.
  if (hasGgufNames(original) != hasGgufNames(other))
    matcher.matchBy(ggufNameIn(original), ggufNameIn(other));
  matcher.matchBy(kerasName, kerasName);
  for (const int parts : {1, 2}) {
    matcher.matchBy(withoutPrefix(parts), withoutPrefix(0));
    matcher.matchBy(withoutPrefix(0), withoutPrefix(parts));
  }
  return std::move(matcher.matches);
}

}  // namespace quantscope
