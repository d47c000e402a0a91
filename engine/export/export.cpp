#include "engine/export/export.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/export/output.h"
#include "engine/io/text.h"
#include "engine/prepare.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

const Target& chooseTarget(std::string_view format, const fs::path& path) {
  if (const Target* target = format.empty() ? targetImpliedBy(path) : targetNamed(format))
    return *target;
  const std::string problem = format.empty() ? "its extension does not tell the format"
                                             : "there is no format " + inQuotes(format);
  throw FileError(path, fmt::format("{}; the formats are {}", problem, listTargets()));
}

std::shared_ptr<const Model> preparedFor(const Target& target,
                                         const std::shared_ptr<const Model>& model, Task& task) {
  Preparation preparation = model->catalogue().preparation;
  preparation.target = target.name;
  return prepare(model, preparation, task);
}

std::vector<Deviation> deviationsOf(const ExportPlan& plan, const Recipe& recipe) {
  std::vector<Deviation> deviations;
  for (const ResultPointer& result : plan.results) {
    const Assignment& assignment = result->assignment;
    if (assignment.scheme && !assignment.fallbackFrom) continue;
    const TensorInfo& tensor = plan.model->tensors()[result->tensor];
    const Choice& wanted = assignment.fallbackFrom ? assignment.fallbackFrom : recipe.defaultScheme;
    const double bytes =
        wanted && isFloating(tensor.type)
            ? usualBitsPerWeight(*wanted) / 8 * static_cast<double>(tensor.elements())
            : static_cast<double>(assignment.bytes);
    deviations.push_back({result->tensor, assignment.bytes - static_cast<std::int64_t>(bytes)});
  }
  std::ranges::stable_sort(deviations, std::greater(), &Deviation::extraBytes);
  return deviations;
}

/// An export between its analysis and its writing.
class Planned {
 public:
  Planned(Quantizer& quantizer, const Target& target, const std::shared_ptr<const Model>& model,
          const Recipe& recipe, const fs::path& subject, Task& task)
      : plan{.format = std::string(target.name),
             .model = model,
             .results = quantizer.analyze(model, recipe, task)},
        analyzed_{model, plan.results, subject} {
    const auto& arrangement = model->catalogue().arrangement;
    blueprint = arrangement ? arrangement->layOut(analyzed_, task) : target.layOut(analyzed_, task);
    plan.files = blueprint.files;
    for (const Blueprint::File& file : plan.files) plan.fileBytes += file.bytes;
    plan.totals = totalsOf(*model, plan.results);
    plan.deviations = deviationsOf(plan, recipe);
  }

  ExportPlan plan;
  Blueprint blueprint;

 private:
  Analyzed analyzed_;
};

}  // namespace

ExportPlan planExport(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                      const Recipe& recipe, std::string_view format, Task& task) {
  const fs::path subject = fmt::format("the export of {}", model->catalogue().title);
  const Target& target = chooseTarget(format, subject);
  return Planned(quantizer, target, preparedFor(target, model, task), recipe, subject, task).plan;
}

void refuseFallbacks(const ExportPlan& plan, const fs::path& subject) {
  const auto first = std::ranges::find_if(plan.results, [](const ResultPointer& result) {
    return result->assignment.fallbackFrom.has_value();
  });
  if (first == plan.results.end()) return;
  const Assignment& assignment = (*first)->assignment;
  throw FileError(subject,
                  fmt::format("a strict export allows no fall-back, and there would be {}; {} gets "
                              "{} instead of {}: {}",
                              formatCount(static_cast<std::int64_t>(plan.totals.fallbackTensors)),
                              inQuotes(plan.model->tensors()[(*first)->tensor].name),
                              shortName(assignment.scheme), shortName(assignment.fallbackFrom),
                              assignment.reason));
}

ExportPlan exportModel(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                       const Recipe& recipe, const Destination& destination, Task& task) {
  const Target& target = chooseTarget(destination.format, destination.path);
  const std::shared_ptr<const Model> prepared = preparedFor(target, model, task);
  const Catalogue& catalogue = prepared->catalogue();
  const bool isFolder = catalogue.arrangement && catalogue.arrangement->extension().empty();
  Output output(destination.path, isFolder, destination.replace, catalogue.files);

  // Announced before the analysis, so that progress does not jump back after it.
  for (const TensorInfo& tensor : catalogue.tensors) task.expect(tensor.readableBytes());
  Planned planned(quantizer, target, prepared, recipe, destination.path, task);
  if (destination.strict) refuseFallbacks(planned.plan, destination.path);
  planned.blueprint.write(quantizer, output, task);
  task.advance(0);  // The last chance to cancel.
  output.commit();
  return std::move(planned.plan);
}

}  // namespace quantscope
