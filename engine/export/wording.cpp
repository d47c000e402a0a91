#include "engine/export/wording.h"

#include <fmt/format.h>

#include "engine/quality/quality.h"

namespace quantscope {

std::string describeRuntimes(const ExportPlan& plan) {
  if (!plan.runtimes.empty()) return fmt::format("Loads in {}", fmt::join(plan.runtimes, ", "));
  return arrangementOf(*plan.model) ? "No runtime is known to load it" : "Only Quantscope loads it";
}

std::string describeTrial(const ExportPlan& plan) {
  if (!plan.trial) return {};
  const Trial& trial = *plan.trial;
  if (!trial.passed()) return "Not tried: " + trial.whyNot;
  return fmt::format("Tried in {}: its outputs are those of the decoded weights ({} {})",
                     trial.loader, titleOf(trial.figure),
                     formatDivergence(trial.figure, trial.divergence));
}

std::string describeCopies(const ExportPlan& plan) {
  std::vector<std::string_view> names;
  for (const ExportLayout::File& file : plan.files) {
    if (file.copied) names.push_back(file.name);
  }
  return names.empty() ? "" : fmt::format("From the model's folder: {}", fmt::join(names, ", "));
}

}  // namespace quantscope
