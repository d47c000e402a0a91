#include "app/window/export_wording.h"

#include <QRegularExpression>
#include <algorithm>

#include "engine/analysis/fixed_results.h"
#include "widgets/common/wording.h"
#include "widgets/settings/target_wording.h"

namespace quantscope::export_wording {
namespace {

bool isAccepted(const Target& target, const Recipe& recipe) {
  const auto holds = [&](const Choice& scheme) {
    return !scheme || target.refusal(*scheme).empty();
  };
  return holds(recipe.defaultScheme) &&
         std::ranges::all_of(recipe.rules, holds, &Recipe::Rule::scheme);
}

}  // namespace

QString asFileName(QString text) {
  static const QRegularExpression kUnsafe(R"([^\w.+-]+)",
                                          QRegularExpression::UseUnicodePropertiesOption);
  return text.replace(kUnsafe, "-");
}

QString suggestedName(const Model& model, const Recipe& recipe) {
  static const QRegularExpression kExtension(R"(\.[a-z][a-z0-9]*$)");
  const Catalogue& catalogue = model.catalogue();
  const QString title = toQString(catalogue.title).section('/', -1).remove(kExtension);
  if (catalogue.fixed) return asFileName(title + (catalogue.fixed->recipe ? "" : " comparison"));
  const QString scheme = toQString(shortName(recipe.defaultScheme)).remove("=…");
  return asFileName(title + ' ' + scheme + (recipe.rules.empty() ? "" : " mix"));
}

QString itemText(const Target& target, const Catalogue& model) {
  QString text = toQString(target.name);
  if (!target.extension.empty()) text += " (" + toQString(target.extension) + ')';
  text += " · " + (target.runtimes.empty() ? "Quantscope" : toQString(target.runtimes));
  return target.modelRefusal(model).empty() ? text : text + kNotForThisModel;
}

QString aboutText(const Target& target, const Recipe& recipe) {
  QString text = capitalized(toQString(target.summary));
  if (!text.endsWith('.')) text += '.';
  if (target.runtimes.empty()) return text + " No inference runtime loads it.";
  if (!isAccepted(target, recipe)) return text;
  const std::string_view runtimes = runtimesLoading(target, recipe);
  if (runtimes == target.runtimes) return text;
  return text + (runtimes.empty() ? " No one runtime loads all of these schemes."
                                  : " With these schemes it loads in " + toQString(runtimes) + '.');
}

QString factsText(const ExportPlan& plan, const Recipe& recipe) {
  const Totals& totals = plan.totals;
  QStringList facts{countText(static_cast<std::int64_t>(totals.quantizedTensors)) + " of " +
                    countText(std::ssize(plan.results), "tensor") + " quantized"};
  if (totals.quantizedTensors > 0) {
    QString scheme = toQString(shortName(recipe.defaultScheme));
    if (!recipe.rules.empty()) scheme += " and " + countText(std::ssize(recipe.rules), "rule");
    facts << scheme << QString::number(totals.bitsPerWeight, 'f', 2) + " bits per weight"
          << "SQNR " + sqnrText(totals.statistics);
  }
  if (totals.tensorsWithWarnings > 0) {
    facts << countText(static_cast<std::int64_t>(totals.tensorsWithWarnings)) + " flagged";
  }
  if (plan.files.size() > 1) facts << countText(std::ssize(plan.files), "file");
  QString text = facts.join(" · ");
  for (const std::string& notice : plan.model->catalogue().notices) {
    text += '\n' + capitalized(toQString(notice));
  }
  return text;
}

QString deviationsText(const ExportPlan& plan) {
  const auto fallbacks = static_cast<std::int64_t>(plan.totals.fallbackTensors);
  const std::int64_t kept = std::ssize(plan.deviations) - fallbacks;
  if (plan.deviations.empty()) return "Every tensor gets the scheme that was asked for";
  return (fallbacks == 0 ? "No fall-backs" : countText(fallbacks, "fall-back")) + ", " +
         countText(kept, "tensor") + " kept";
}

}  // namespace quantscope::export_wording
