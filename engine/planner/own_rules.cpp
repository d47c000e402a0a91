#include "engine/planner/own_rules.h"

namespace quantscope {
namespace {

std::size_t hashOf(const Recipe& recipe) {
  std::string text;
  for (const Recipe::Rule& rule : recipe.rules) {
    text.append(rule.match).append("\n").append(toString(rule.scheme));
    text.append(rule.ofPreset ? " of a preset\n" : "\n");
  }
  return std::hash<std::string>()(text);
}

}  // namespace

void OwnRules::notePlan(const Recipe& recipe, const std::vector<Recipe::Rule>& pins) {
  seen_[hashOf(recipe)] = pins;
}

void OwnRules::follow(const Recipe& recipe, bool converted) {
  const auto [seen, isNew] = seen_.try_emplace(hashOf(recipe));
  if (isNew) {
    for (const Recipe::Rule& rule : recipe.rules) {
      if (rule.ofPreset) continue;
      const auto planned = planned_.find(rule.match);
      if (planned == planned_.end() || (!converted && planned->second != rule.scheme)) {
        seen->second.push_back(rule);
      }
    }
  }
  own_ = seen->second;
  planned_.clear();
  for (const Recipe::Rule& rule : recipe.rules) {
    if (!rule.ofPreset) planned_[rule.match] = rule.scheme;
  }
  for (const Recipe::Rule& rule : own_) {
    const auto planned = planned_.find(rule.match);
    if (planned != planned_.end() && planned->second == rule.scheme) planned_.erase(planned);
  }
}

}  // namespace quantscope
