#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/model/model.h"
#include "engine/recipe/recipe.h"

namespace quantscope {

/// Recipe::ruleFor, at a cost that does not grow with the number of rules that name one tensor.
class RuleIndex {
 public:
  /// The recipe must outlive the index, unchanged.
  explicit RuleIndex(const Recipe& recipe);

  const Recipe::Rule* ruleFor(const std::string& name) const;

 private:
  std::unordered_map<std::string, const Recipe::Rule*> byName_;
  std::vector<const Recipe::Rule*> withWildcards_;
};

struct RuleUse {
  std::size_t matched = 0;  ///< Tensors whose names fit the pattern.
  std::size_t decided = 0;  ///< Those of them that no earlier rule takes.
};

/// One entry for each rule.
std::vector<RuleUse> useOfRules(const Recipe& recipe, const Model& model);

}  // namespace quantscope
