#include "engine/export/wording.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/quality/quality.h"

namespace quantscope {

std::string describeRuntimes(const ExportPlan& plan) {
  std::vector<std::string> tried = plan.runtimes;
  for (const std::string& untried : plan.untriedRuntimes) std::erase(tried, untried);
  std::vector<std::string> sentences;
  if (!tried.empty()) sentences.push_back(fmt::format("Loads in {}", fmt::join(tried, ", ")));
  for (const std::string& untried : plan.untriedRuntimes)
    sentences.push_back(
        fmt::format("Should load in {}, whose loader was read but not run", untried));
  if (!sentences.empty()) return fmt::to_string(fmt::join(sentences, ". "));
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

std::string describeWeightOnly(const ExportPlan& plan) {
  const auto isWeightOnlyFp8 = [](const ResultPointer& result) {
    const OptionalScheme& scheme = result->assignment.scheme;
    return scheme && scheme->type->name.starts_with("fp8");
  };
  if (plan.format != "compressed-tensors" || std::ranges::none_of(plan.results, isWeightOnlyFp8))
    return {};
  return "This FP8 is weight-only: the layers' inputs keep their 16 bits. FP8_DYNAMIC quantizes "
         "those too";
}

std::string describeCopies(const ExportPlan& plan) {
  std::vector<std::string_view> names;
  for (const ExportLayout::File& file : plan.files) {
    if (file.copied) names.push_back(file.name);
  }
  return names.empty() ? "" : fmt::format("From the model's folder: {}", fmt::join(names, ", "));
}

}  // namespace quantscope
