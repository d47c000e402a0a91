#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/model/model.h"
#include "engine/recipe/pattern_trie.h"
#include "engine/recipe/recipe.h"

namespace quantscope {

/// Recipe::ruleFor, at a cost that does not grow with the number of rules.
class RuleIndex {
 public:
  /// The recipe must outlive the index, unchanged.
  explicit RuleIndex(const Recipe& recipe);

  const Recipe::Rule* ruleFor(const std::string& name) const;

  /// The places of all rules that match, ascending.
  std::vector<std::size_t> matchesOf(const std::string& name) const;

 private:
  std::vector<std::size_t> candidatesFor(const std::string& name) const;

  const std::vector<Recipe::Rule>& rules_;
  std::unordered_map<std::string, std::vector<std::size_t>> byName_;
  PatternTrie withWildcards_;
};

struct RuleUse {
  std::size_t matched = 0;  ///< Tensors whose names fit the pattern.
  std::size_t decided = 0;  ///< Those of them that no earlier rule takes.
};

/// One entry for each rule.
std::vector<RuleUse> useOfRules(const Recipe& recipe, const Model& model);

}  // namespace quantscope
