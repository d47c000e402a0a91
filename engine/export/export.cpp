#include "engine/export/export.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/export/file_extensions.h"
#include "engine/export/model_files.h"
#include "engine/targets/prepare.h"
#include "engine/text.h"
#include "engine/writers/folder_record.h"
#include "engine/writers/output.h"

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

ModelPointer preparedFor(const Target& target, const ModelPointer& model, Task& task) {
  if (model->fixed) {
    throw FileError(model->catalogue().path,
                    "is a comparison or a saved analysis, which cannot be exported; open the model "
                    "itself");
  }
  Preparation preparation = model->preparation;
  preparation.target = target.name;
  return prepare(model, preparation, task);
}

std::vector<Deviation> deviationsOf(const ExportPlan& plan, const Recipe& recipe) {
  std::vector<Deviation> deviations;
  for (const ResultPointer& result : plan.results) {
    const Assignment& assignment = result->assignment;
    if (assignment.scheme && !assignment.fallbackFrom) continue;
    const TensorInfo& tensor = plan.model->tensors()[result->tensor];
    const OptionalScheme& wanted =
        assignment.fallbackFrom ? assignment.fallbackFrom : recipe.defaultScheme;
    const double bytes =
        wanted && isFloating(tensor.type)
            ? usualBitsPerWeight(*wanted) / 8 * static_cast<double>(tensor.elements())
            : static_cast<double>(assignment.bytes);
    deviations.push_back({result->tensor, assignment.bytes - static_cast<std::int64_t>(bytes)});
  }
  std::ranges::stable_sort(deviations, std::greater(), &Deviation::extraBytes);
  return deviations;
}

/// Refuses what is wrong whatever the schemes, and says whether the export is a folder.
bool checkDestination(const PreparedModel& prepared, const Target& target, const fs::path& path) {
  const Arrangement* arrangement = arrangementOf(prepared);
  if (arrangement) arrangement->requireWritable(path);
  const bool isFolder = arrangement && arrangement->isFolderAt(path);
  std::string extension = arrangement ? arrangement->extension() : std::string(target.extension);
  if (extension.empty() && !isFolder) extension = path.extension().string();  // It chose the file.
  requireFittingName(path, target.name, extension);
  return isFolder;
}

void addRecord(ExportLayout& folder, std::string_view format) {
  std::vector<RecordedFile> files;
  files.reserve(folder.files.size());
  for (const ExportLayout::File& file : folder.files) files.push_back({file.name});
  folder.files.push_back({kFolderRecordName, std::ssize(folderRecord(format, files))});
  folder.write = [writeRest = std::move(folder.write), format, files = std::move(files)](
                     Quantizer& quantizer, Output& output, Task& task) mutable {
    writeRest(quantizer, output, task);
    for (RecordedFile& written : files) written.crc32 = output.checksumOf(written.name, task);
    const std::string record = folderRecord(format, files);
    OutputFile& file = output.file(kFolderRecordName);
    file.reserve(std::ssize(record));
    file.write(0, std::as_bytes(std::span(record)));
  };
}

/// A file of the model is named as that, whatever else is wrong with its name.
Output openOutput(const PreparedModel& prepared, const Target& target,
                  const Destination& destination) {
  ProtectedFiles inputs = protectedFilesOf(prepared);
  requireUnprotected(destination.path, inputs);
  return {destination.path, checkDestination(prepared, target, destination.path),
          destination.replace, std::move(inputs)};
}

fs::path subjectOf(const PreparedModel& model, const Destination& destination) {
  if (!destination.path.empty()) return destination.path;
  return fmt::format("the export of {}", model.catalogue().title);
}

void refuseFallbacks(const Model& model, std::span<const Assignment> all, const fs::path& subject) {
  const auto fallsBack = [](const Assignment& one) { return one.fallbackFrom.has_value(); };
  const auto first = std::ranges::find_if(all, fallsBack);
  if (first == all.end()) return;
  throw FileError(
      subject,
      fmt::format("a strict export allows no fall-back, and there would be {}; {} gets "
                  "{} instead of {}: {}",
                  formatCount(std::ranges::count_if(all, fallsBack)),
                  inQuotes(model.tensors()[first - all.begin()].name), shortName(first->scheme),
                  shortName(first->fallbackFrom), first->reason));
}

Trial trialOf(const ExportPlan& plan, Output& output, const fs::path& shownAs,
              const RunnerOptions& options, Quantizer& quantizer, Task& task) {
  if (std::ranges::count(plan.runtimes, "transformers") == 0) {
    return {"transformers is not known to load it"};
  }
  Task trying = task.part(0);
  return tryFolder(output.finishedFolder(), shownAs, plan.model, plan.results, options, quantizer,
                   trying);
}

/// An export between its analysis and its writing.
class LaidOutExport {
 public:
  LaidOutExport(std::vector<ResultPointer> results, const Target& target, const ModelPointer& model,
                const Recipe& recipe, const Destination& destination, Task& task)
      : plan{.format = std::string(target.name), .model = model, .results = std::move(results)},
        input_{model, plan.results, subjectOf(*model, destination), destination,
               recipe.defaultScheme} {
    const Arrangement* arrangement = arrangementOf(*model);
    exportLayout = arrangement ? arrangement->layOut(input_, task) : target.layOut(input_, task);
    if (arrangement && arrangement->isFolderAt(destination.path))
      addRecord(exportLayout, target.name);
    plan.files = exportLayout.files;
    for (const ExportLayout::File& file : plan.files) plan.fileBytes += file.bytes;
    plan.totals = totalsOf(*model, plan.results);
    if (arrangement) {
      plan.runtimes = arrangement->runtimes(input_);
      plan.untriedRuntimes = arrangement->untriedRuntimes(input_);
    }
    plan.deviations = deviationsOf(plan, recipe);
  }

  ExportPlan plan;
  ExportLayout exportLayout;

 private:
  ExportInput input_;
};

}  // namespace

ExportPlan planExport(Quantizer& quantizer, const ModelPointer& model, const Recipe& recipe,
                      const Destination& destination, Task& task) {
  const fs::path subject = subjectOf(*model, destination);
  if (destination.path.empty() && destination.format.empty()) {
    throw FileError(subject, "needs a format; the formats are " + listTargets());
  }
  const Target& target = chooseTarget(destination.format, subject);
  const ModelPointer prepared = alignedFor(preparedFor(target, model, task), recipe);
  checkDestination(*prepared, target, destination.path);
  // Sizes need no search, and a trellis's would take as long as the export itself.
  return LaidOutExport(quantizer.analyze(prepared, recipe, task, {}, {}, Accuracy::Preview), target,
                       prepared, recipe, destination, task)
      .plan;
}

void checkOutput(const PreparedModel& prepared, const Destination& destination) {
  openOutput(prepared, chooseTarget(destination.format, destination.path), destination);
}

void refuseFallbacks(const ExportPlan& plan, const fs::path& subject) {
  std::vector<Assignment> assignments;
  assignments.reserve(plan.results.size());
  for (const ResultPointer& result : plan.results) assignments.push_back(result->assignment);
  refuseFallbacks(*plan.model, assignments, subject);
}

void refuseFallbacks(const ModelPointer& prepared, const Recipe& recipe, const fs::path& subject) {
  const ModelPointer aligned = alignedFor(prepared, recipe);
  refuseFallbacks(*aligned, assignSchemes(*aligned, recipe), subject);
}

ExportPlan exportModel(Quantizer& quantizer, const ModelPointer& model, const Recipe& recipe,
                       const Destination& destination, Task& task,
                       const std::optional<RunnerOptions>& trial) {
  const Target& target = chooseTarget(destination.format, destination.path);
  const ModelPointer prepared = alignedFor(preparedFor(target, model, task), recipe);
  Output output = openOutput(*prepared, target, destination);

  // What the headers tell is refused before a long search, and what the values add after it.
  const std::vector<Assignment> assignments = assignSchemes(*prepared, recipe);
  if (destination.strict) refuseFallbacks(*prepared, assignments, destination.path);
  std::int64_t leastBytes = 0;
  for (const Assignment& assignment : assignments) leastBytes += assignment.bytes;
  output.requireRoom(leastBytes);

  // Announced before the analysis, so that progress does not jump back after it.
  for (const TensorInfo& tensor : prepared->tensors()) task.expect(tensor.readableBytes());
  LaidOutExport planned(quantizer.analyze(prepared, recipe, task), target, prepared, recipe,
                        destination, task);
  if (destination.strict) refuseFallbacks(planned.plan, destination.path);
  output.requireRoom(planned.plan.fileBytes);
  planned.exportLayout.write(quantizer, output, task);
  // A format that has an extension makes a folder only of shards or of external data.
  if (trial && output.isFolder() && target.extension.empty()) {
    planned.plan.trial = trialOf(planned.plan, output, destination.path, *trial, quantizer, task);
  }
  task.advance(0);  // The last chance to cancel.
  output.commit();
  return std::move(planned.plan);
}

}  // namespace quantscope
