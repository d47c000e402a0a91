#include "engine/planner/rule_writer.h"

#include <algorithm>
#include <map>

#include "engine/model/name_pattern.h"

namespace quantscope {

RuleWriter::RuleWriter(const PreparedModel& model, const std::vector<bool>& open)
    : literals_(open.size()) {
  std::map<std::string, std::size_t> places;
  for (std::size_t tensor = 0; tensor < open.size(); ++tensor) {
    if (!open[tensor]) continue;
    literals_[tensor] = exactPattern(model.tensors()[tensor].name);
    const auto [place, isNew] = places.emplace(withoutNumbers(literals_[tensor]), families_.size());
    if (isNew) families_.push_back({place->first, {}});
    families_[place->second].members.push_back(tensor);
  }
  for (Family& family : families_) {
    const std::ptrdiff_t size = std::ssize(family.members);
    const auto matches = [&](const TensorInfo& one) {
      return patternMatches(family.pattern, one.name);
    };
    if (size == 1 || std::ranges::count_if(model.tensors(), matches) != size)
      family.pattern.clear();
  }
}

std::vector<Recipe::Rule> RuleWriter::rulesFor(std::span<const Wanted> wanted) const {
  std::vector<Recipe::Rule> rules;
  for (const Family& family : families_) {
    std::map<std::string, std::size_t> counts;
    std::size_t mostShared = 0;
    std::size_t needingNoRule = 0;
    const OptionalScheme* commonest = nullptr;
    for (const std::size_t tensor : family.members) {
      const Wanted& wish = wanted[tensor];
      if (wish.byDefault) {
        ++needingNoRule;
      } else if (const std::size_t count = ++counts[toString(wish.scheme)]; count > mostShared) {
        mostShared = count;
        commonest = &wish.scheme;
      }
    }
    const bool shared = !family.pattern.empty() && mostShared > needingNoRule + 1;
    for (const std::size_t tensor : family.members) {
      const Wanted& wish = wanted[tensor];
      if (shared ? wish.scheme == *commonest : wish.byDefault) continue;
      rules.push_back({literals_[tensor], wish.scheme});
    }
    if (shared) rules.push_back({family.pattern, *commonest});
  }
  return rules;
}

}  // namespace quantscope
