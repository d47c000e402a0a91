#include "engine/recipe/rule_index.h"

#include <string_view>
#include <unordered_set>

namespace quantscope {

RuleIndex::RuleIndex(const Recipe& recipe) {
  for (const Recipe::Rule& rule : recipe.rules) {
    if (std::optional<std::string> name = exactName(rule.match)) {
      byName_.emplace(std::move(*name), &rule);
    } else {
      withWildcards_.push_back(&rule);
    }
  }
}

const Recipe::Rule* RuleIndex::ruleFor(const std::string& name) const {
  const auto named = byName_.find(name);
  const Recipe::Rule* exact = named == byName_.end() ? nullptr : named->second;
  for (const Recipe::Rule* rule : withWildcards_) {
    if (exact && exact < rule) break;
    if (patternMatches(rule->match, name)) return rule;
  }
  return exact;
}

std::vector<RuleUse> useOfRules(const Recipe& recipe, const Model& model) {
  std::vector<RuleUse> uses(recipe.rules.size());
  if (uses.empty()) return uses;
  const RuleIndex index(recipe);
  std::unordered_set<std::string_view> names;
  for (const TensorInfo& tensor : model.tensors()) {
    names.insert(tensor.name);
    if (const Recipe::Rule* rule = index.ruleFor(tensor.name)) {
      ++uses[static_cast<std::size_t>(rule - recipe.rules.data())].decided;
    }
  }
  for (std::size_t rule = 0; rule < uses.size(); ++rule) {
    const std::string& pattern = recipe.rules[rule].match;
    if (const auto name = exactName(pattern)) {
      uses[rule].matched = names.count(*name);
      continue;
    }
    for (const TensorInfo& tensor : model.tensors()) {
      if (patternMatches(pattern, tensor.name)) ++uses[rule].matched;
    }
  }
  return uses;
}

}  // namespace quantscope
