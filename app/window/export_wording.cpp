#include "app/window/export_wording.h"

#include "engine/analysis/fixed_results.h"
#include "engine/export/wording.h"
#include "engine/publish/names.h"
#include "widgets/common/wording.h"
#include "widgets/settings/target_control.h"

namespace quantscope::export_wording {

QString suggestedName(const PreparedModel& model, const Recipe& recipe) {
  if (!model.fixed) return toQString(exportName(model, recipe));
  return toQString(plainNameOf(model.catalogue())) + (model.fixed->recipe ? "" : "-comparison");
}

QString itemText(const Target& target, const Catalogue& model) {
  QString text = toQString(target.name);
  if (!target.extension.empty()) text += " (" + toQString(target.extension) + ')';
  text += " · for " + (target.runtimes.empty() ? "Quantscope" : toQString(target.runtimes));
  return target.modelRefusal(model).empty() ? text : text + kNotForThisModel;
}

QString aboutText(const Target& target) {
  QString text = capitalized(toQString(target.summary));
  if (!text.endsWith('.')) text += '.';
  return target.runtimes.empty() ? text + " No inference runtime loads it." : text;
}

QString factsText(const ExportPlan& plan, const Recipe& recipe) {
  const Totals& totals = plan.totals;
  QStringList facts{countText(static_cast<std::int64_t>(totals.quantizedTensors)) + " of " +
                    countText(std::ssize(plan.results), "tensor") + " quantized"};
  if (totals.quantizedTensors > 0) {
    const QString scheme = toQString(labelOf(*plan.model, recipe));
    const bool mayBeRefined = !plan.model->preparation.calibration.empty();
    facts << scheme << QString::number(totals.bitsPerWeight, 'f', 2) + " bits per weight"
          << (totals.sampledTensors > 0 ? "SQNR about " : "SQNR ") + sqnrText(totals.statistics) +
                 (mayBeRefined ? " with plain rounding" : "");
  }
  if (totals.tensorsWithWarnings > 0) {
    facts << countText(static_cast<std::int64_t>(totals.tensorsWithWarnings)) + " flagged";
  }
  if (plan.files.size() > 1) facts << countText(std::ssize(plan.files), "file");
  QString text = facts.join(" · ");
  if (const std::string inputs = describeWeightOnly(plan); !inputs.empty()) {
    text += '\n' + toQString(inputs);
  }
  if (const std::string copies = describeCopies(plan); !copies.empty()) {
    text += '\n' + toQString(copies);
  }
  for (const std::string& notice : plan.model->notices) {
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
