#include "engine/recipe/rule_index.h"

#include <algorithm>

namespace quantscope {

RuleIndex::RuleIndex(const Recipe& recipe) : rules_(recipe.rules) {
  for (std::size_t rule = 0; rule < rules_.size(); ++rule) {
    if (std::optional<std::string> name = exactName(rules_[rule].match)) {
      byName_[std::move(*name)].push_back(rule);
    } else {
      withWildcards_.add(rules_[rule].match, rule);
    }
  }
}

std::vector<std::size_t> RuleIndex::candidatesFor(const std::string& name) const {
  std::vector<std::size_t> rules = withWildcards_.candidatesFor(name);
  if (const auto named = byName_.find(name); named != byName_.end()) {
    const auto added = rules.insert(rules.end(), named->second.begin(), named->second.end());
    std::ranges::inplace_merge(rules, added);
  }
  return rules;
}

const Recipe::Rule* RuleIndex::ruleFor(const std::string& name) const {
  for (const std::size_t rule : candidatesFor(name)) {
    if (patternMatches(rules_[rule].match, name)) return &rules_[rule];
  }
  return nullptr;
}

std::vector<std::size_t> RuleIndex::matchesOf(const std::string& name) const {
  std::vector<std::size_t> rules = candidatesFor(name);
  std::erase_if(rules, [&](std::size_t rule) { return !patternMatches(rules_[rule].match, name); });
  return rules;
}

std::vector<RuleUse> useOfRules(const Recipe& recipe, const Model& model) {
  std::vector<RuleUse> uses(recipe.rules.size());
  if (uses.empty()) return uses;
  const RuleIndex index(recipe);
  for (const TensorInfo& tensor : model.tensors()) {
    const std::vector<std::size_t> matches = index.matchesOf(tensor.name);
    if (!matches.empty()) ++uses[matches.front()].decided;
    for (const std::size_t rule : matches) ++uses[rule].matched;
  }
  return uses;
}

}  // namespace quantscope
