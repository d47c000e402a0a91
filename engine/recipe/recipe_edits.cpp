#include "engine/recipe/recipe_edits.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_set>

#include "engine/recipe/default_rule.h"
#include "engine/recipe/rule_index.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

/// Fewer tensors read better by their names.
constexpr std::size_t kFewestForWildcard = 3;
constexpr std::string_view kSeparators = "./_";

bool isDigit(char c) { return c >= '0' && c <= '9'; }

/// What all the names start and end with, in whole words, around one wildcard.
std::string commonPattern(const Model& model, std::span<const std::size_t> tensors) {
  std::string_view head = model.tensors()[tensors.front()].name;
  std::string_view tail = head;
  for (const std::size_t tensor : tensors) {
    const std::string& name = model.tensors()[tensor].name;
    while (!name.starts_with(head)) head.remove_suffix(1);
    while (!name.ends_with(tail)) tail.remove_prefix(1);
  }
  head = head.substr(0, head.find_last_of(kSeparators) + 1);
  tail.remove_prefix(std::min(tail.size(), tail.find_first_of(kSeparators)));
  return exactPattern(head) + "*" + exactPattern(tail);
}

bool matchesJust(const std::string& pattern, const Model& model,
                 std::span<const std::size_t> tensors) {
  const auto matches = [&](const TensorInfo& info) { return patternMatches(pattern, info.name); };
  return tensors.size() >= kFewestForWildcard &&
         std::ranges::all_of(tensors,
                             [&](auto tensor) { return matches(model.tensors()[tensor]); }) &&
         std::ranges::count_if(model.tensors(), matches) == std::ssize(tensors);
}

bool heedsCalibration(const Scheme& scheme) {
  return searches(scheme) || scheme.has(Flag::Fit) || !scheme.type->candidates.empty();
}

bool canSearch(const Scheme& scheme) {
  return std::ranges::count(scheme.type->flags, Flag::Search) > 0;
}

}  // namespace

std::string patternOfRole(std::string_view name) {
  std::string pattern;
  for (std::size_t at = 0; at < name.size();) {
    const std::size_t end = std::min(name.find_first_of(kSeparators, at), name.size());
    const std::string_view word = name.substr(at, end - at);
    pattern += !word.empty() && std::ranges::all_of(word, isDigit) ? "*" : exactPattern(word);
    pattern += name.substr(end, 1);
    at = end + 1;
  }
  return pattern;
}

std::vector<std::string> patternsFor(const Model& model, std::span<const std::size_t> tensors) {
  if (tensors.empty()) return {};
  if (std::string all = commonPattern(model, tensors); matchesJust(all, model, tensors)) {
    return {std::move(all)};
  }
  std::map<std::string, std::vector<std::size_t>> roles;
  for (const std::size_t tensor : tensors) {
    roles[patternOfRole(model.tensors()[tensor].name)].push_back(tensor);
  }
  std::vector<std::string> patterns;
  std::vector<std::size_t> named;
  for (const auto& [pattern, members] : roles) {
    if (matchesJust(pattern, model, members)) {
      patterns.push_back(pattern);
    } else {
      named.insert(named.end(), members.begin(), members.end());
    }
  }
  std::ranges::sort(named);
  for (const std::size_t tensor : named) {
    patterns.push_back(exactPattern(model.tensors()[tensor].name));
  }
  return patterns;
}

std::vector<std::size_t> weightsAmong(const Model& model, const Recipe& recipe,
                                      std::span<const std::size_t> tensors) {
  std::vector<std::size_t> weights;
  std::ranges::copy_if(tensors, std::back_inserter(weights), [&](std::size_t tensor) {
    const TensorInfo& info = model.tensors()[tensor];
    return isFloating(info.type) && (recipe.all || reasonToKeepByDefault(info).empty());
  });
  if (weights.empty()) weights.assign(tensors.begin(), tensors.end());
  return weights;
}

Recipe withScheme(const Recipe& recipe, const Model& model, std::span<const std::size_t> tensors,
                  const OptionalScheme& scheme) {
  Recipe edited = recipe;
  edited.rules.clear();
  for (std::string& pattern : patternsFor(model, tensors)) {
    edited.rules.push_back({std::move(pattern), scheme});
  }
  const std::size_t added = edited.rules.size();
  edited.rules.insert(edited.rules.end(), recipe.rules.begin(), recipe.rules.end());

  const std::vector<RuleUse> before = useOfRules(recipe, model);
  const std::vector<RuleUse> after = useOfRules(edited, model);
  edited.rules.resize(added);
  for (std::size_t rule = 0; rule < before.size(); ++rule) {
    const bool displaced = before[rule].decided > 0 && after[added + rule].decided == 0;
    if (!displaced) edited.rules.push_back(recipe.rules[rule]);
  }
  return edited;
}

Recipe withoutRulesFor(const Recipe& recipe, const Model& model,
                       std::span<const std::size_t> tensors) {
  std::unordered_set<std::string> names;
  for (const std::size_t tensor : tensors) names.insert(model.tensors()[tensor].name);
  const auto touches = [&](const Recipe::Rule& rule) {
    if (const auto name = exactName(rule.match)) return names.contains(*name);
    return std::ranges::any_of(names,
                               [&](const auto& name) { return patternMatches(rule.match, name); });
  };

  const RuleIndex index(recipe);
  std::map<const Recipe::Rule*, std::vector<std::size_t>> others;
  for (std::size_t tensor = 0; tensor < model.tensors().size(); ++tensor) {
    const std::string& name = model.tensors()[tensor].name;
    if (!names.contains(name)) others[index.ruleFor(name)].push_back(tensor);
  }

  Recipe edited = recipe;
  edited.rules.clear();
  for (const Recipe::Rule& rule : recipe.rules) {
    if (!touches(rule)) {
      edited.rules.push_back(rule);
      continue;
    }
    for (std::string& pattern : patternsFor(model, others[&rule])) {
      edited.rules.push_back({std::move(pattern), rule.scheme, rule.ofPreset});
    }
  }
  return edited;
}

Recipe withoutPreset(Recipe recipe) {
  std::erase_if(recipe.rules, [](const Recipe::Rule& rule) { return rule.ofPreset; });
  recipe.preset.clear();
  return recipe;
}

std::string idleCalibrationNote(const Recipe& recipe) {
  const OptionalScheme& scheme = recipe.defaultScheme;
  if (!scheme || heedsCalibration(*scheme)) return {};
  const std::string note = "the calibration changes no weight under " + shortName(scheme);
  return canSearch(*scheme) ? note + "; it guides " + shortName(withSearch({scheme}).defaultScheme)
                            : note + ", which has no scales to search for";
}

Recipe withSearch(Recipe recipe) {
  const auto addSearch = [](OptionalScheme& scheme) {
    if (scheme && !heedsCalibration(*scheme) && canSearch(*scheme)) scheme->set(Flag::Search, true);
  };
  addSearch(recipe.defaultScheme);
  for (Recipe::Rule& rule : recipe.rules) addSearch(rule.scheme);
  return recipe;
}

}  // namespace quantscope
