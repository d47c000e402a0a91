#include "app/window/budget_choices.h"

#include <QJsonArray>
#include <QSet>
#include <algorithm>

namespace quantscope {
namespace {

QString textOfRule(const Recipe::Rule& rule) {
  return QString::fromStdString(rule.match + ' ' + toString(rule.scheme));
}

}  // namespace

BudgetChoices BudgetChoices::from(const QJsonObject& json) {
  const QJsonValue small = json["small_types"];
  return {.plannedRules = json["planned_rules"].toVariant().toStringList(),
          .keepsRules = json["keeps_rules"].toBool(true),
          .smallTypes = small.isBool() ? std::optional(small.toBool()) : std::nullopt,
          .panel = json["panel"].toInt(),
          .plan = json["plan"].toString(),
          .budget = json["budget"].toString()};
}

QJsonObject BudgetChoices::json() const {
  QJsonObject json{{"planned_rules", QJsonArray::fromStringList(plannedRules)},
                   {"keeps_rules", keepsRules},
                   {"panel", panel}};
  if (smallTypes) json["small_types"] = *smallTypes;
  if (!plan.isEmpty()) {
    json["plan"] = plan;
    json["budget"] = budget;
  }
  return json;
}

std::vector<Recipe::Rule> BudgetChoices::ownRulesOf(const Recipe& recipe) const {
  const QSet<QString> planned(plannedRules.begin(), plannedRules.end());
  std::vector<Recipe::Rule> own = recipe.rules;
  std::erase_if(own, [&](const Recipe::Rule& rule) {
    return rule.ofPreset || planned.contains(textOfRule(rule));
  });
  return own;
}

QStringList plannedRulesOf(const Recipe& recipe, const std::vector<Recipe::Rule>& own) {
  QStringList planned;
  for (const Recipe::Rule& rule : recipe.rules) {
    if (!rule.ofPreset && std::ranges::count(own, rule) == 0) planned << textOfRule(rule);
  }
  return planned;
}

}  // namespace quantscope
