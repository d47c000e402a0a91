#include "app/window/nearest_recipe.h"

#include <QStringList>
#include <utility>

#include "widgets/common/wording.h"

namespace quantscope {

std::optional<NearestRecipe> nearestRecipeFor(const Target& format, Recipe recipe) {
  QString reason;
  QStringList names;
  const auto replaceIfRefused = [&](OptionalScheme& scheme) {
    const std::string refusal = scheme ? format.refusal(*scheme) : "";
    if (refusal.empty()) return;
    if (reason.isEmpty()) {
      reason = QString("%1 cannot hold %2: %3.")
                   .arg(toQString(format.name), toQString(shortName(scheme)), toQString(refusal));
    }
    scheme = nearestAccepted(format, *scheme);
    names << toQString(shortName(scheme));
  };
  replaceIfRefused(recipe.defaultScheme);
  for (Recipe::Rule& rule : recipe.rules) replaceIfRefused(rule.scheme);
  if (names.isEmpty()) return std::nullopt;
  names.removeDuplicates();
  return NearestRecipe{std::move(recipe),
                       reason + " The nearest that it can: " + names.join(", ") + '.',
                       names.size() == 1 ? "Use " + names.first() : "Use the nearest schemes"};
}

}  // namespace quantscope
