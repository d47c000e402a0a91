#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/recipe/recipe.h"

namespace quantscope {

/// Tells the user's own rules from those that plans and presets wrote, in a recipe that keeps
/// changing.
class OwnRules {
 public:
  /// A plan is about to make `recipe` the current one.
  void notePlan(const Recipe& recipe, const std::vector<Recipe::Rule>& pins);

  /// Follows the recipe to its next state, which may be an earlier one. `converted` says that its
  /// schemes were changed for a new target, and so not by the user.
  void follow(const Recipe& recipe, bool converted);

  const std::vector<Recipe::Rule>& rules() const { return own_; }

 private:
  std::vector<Recipe::Rule> own_;
  std::unordered_map<std::string, OptionalScheme> planned_;  ///< The other rules, by pattern.
  std::unordered_map<std::size_t, std::vector<Recipe::Rule>> seen_;  ///< By a recipe's hash.
};

}  // namespace quantscope
