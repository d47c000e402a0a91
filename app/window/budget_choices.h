#pragma once

#include <QJsonObject>
#include <QStringList>
#include <optional>
#include <vector>

#include "engine/recipe/recipe.h"

namespace quantscope {

/// What the user has chosen on the Budget page, as a project keeps it.
struct BudgetChoices {
  QStringList plannedRules;  ///< Those of the recipe that a plan wrote.
  bool keepsRules = true;
  std::optional<bool> smallTypes;
  int panel = 0;
  QString plan;    ///< The signature of the recipe, if that is a plan,
  QString budget;  ///< and what it was made for.

  static BudgetChoices from(const QJsonObject& json);
  QJsonObject json() const;

  /// The rules of `recipe` that are neither planned nor a preset's.
  std::vector<Recipe::Rule> ownRulesOf(const Recipe& recipe) const;
};

/// As BudgetChoices has them.
QStringList plannedRulesOf(const Recipe& recipe, const std::vector<Recipe::Rule>& own);

}  // namespace quantscope
