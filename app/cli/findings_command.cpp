#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "engine/planner/remedies.h"
#include "engine/report/results_json.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

nlohmann::ordered_json findingsJson(const Model& model, std::span<const Finding> findings) {
  using Json = nlohmann::ordered_json;
  const auto namesOf = [&](std::span<const std::size_t> tensors) {
    Json names = Json::array();
    for (const std::size_t tensor : tensors) names.push_back(model.tensors()[tensor].name);
    return names;
  };
  Json list = Json::array();
  for (const Finding& finding : findings) {
    Json remedy;
    if (const std::optional<Remedy>& own = finding.remedy) {
      remedy = {{"scheme", toString(own->scheme)},
                {"tensors", namesOf(own->tensors)},
                {"bytes", own->bytes},
                {"gain", own->gain}};
    }
    list.push_back({{"title", finding.title},
                    {"tensor", model.tensors()[finding.tensor].name},
                    {"alike", namesOf(finding.alike)},
                    {"explanation", finding.explanation},
                    {"severe", finding.isSevere()},
                    {"remedy", remedy}});
  }
  return list;
}

void printFindings(const Model& model, std::span<const Finding> findings) {
  if (findings.empty()) print("Nothing stands out.\n");
  for (int rank = 1; const Finding& finding : findings) {
    const std::int64_t alike = std::ssize(finding.alike);
    print(fmt::format("{:>2}. {}: {}{}\n    {}\n", rank++, finding.title,
                      printable(model.tensors()[finding.tensor].name),
                      alike > 0 ? " and " + formatCount(alike, "other tensor") : "",
                      printable(finding.explanation)));
    if (finding.remedy) print("    Remedy: " + finding.remedy->text + '\n');
  }
}

void runFindings(const Options& options) {
  const Prepared prepared = settingOf(options);
  Quantizer quantizer(options.device);
  const AnalysisResult analysis =
      withProgress("Analyzing", quantizer,
                   AnalyzeRequest{prepared.model, prepared.recipe, {}, Accuracy::Preview});
  const std::vector<Finding> findings = withProgress("Trying remedies", [&](Task& task) {
    return withRemedies(findingsOf(*analysis.model, analysis.results, task), analysis.model,
                        analysis.recipe, analysis.results, quantizer, task);
  });
  if (options.json) {
    writeResultsJson(analysis.outcome(), false,
                     {{"findings", findingsJson(*analysis.model, findings)}}, print);
  } else {
    printFindings(*analysis.model, findings);
  }
  saveRecipeInUse(options, prepared);
}

}  // namespace

void declareFindings(Declarer& declarer) {
  declarer.begin("findings", runFindings, "List what is wrong under a scheme, and what mends it",
                 {"model-folder --scheme int4", "model-folder --recipe Q4_K_M --json"});
  declarer.takeModel("MODEL");
  declarer.takeRecipe();
  declarer.takeTarget();
  declarer.takeCalibration();
  declarer.takeDevice();
}

}  // namespace quantscope::cli
