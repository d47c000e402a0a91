#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/calibration/head_inputs.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/io/limits.h"
#include "engine/io/memory_source.h"
#include "engine/saved/recipe_json.h"
#include "engine/saved/records.h"
#include "engine/saved/saved_analysis.h"

namespace quantscope {
namespace {

using namespace saved;
namespace fs = std::filesystem;

[[noreturn]] void refuseWeights(const fs::path& file) {
  throw FileError(file, "is a saved analysis, which holds no weights; open the model itself");
}

class WeightlessModel final : public Model {
 public:
  using Model::Model;

  void read(std::size_t, std::int64_t, std::span<std::byte>) const override {
    refuseWeights(catalogue().path);
  }
  void readPlane(std::size_t, int, std::int64_t, std::span<std::byte>) const override {
    refuseWeights(catalogue().path);
  }
};

class SavedResults final : public FixedResults {
 public:
  SavedResults(std::vector<TensorResult> results, fs::path file) : file_(std::move(file)) {
    hasWeights = false;
    for (TensorResult& result : results) {
      assignments.push_back(result.assignment);
      results_.push_back(std::make_shared<const TensorResult>(std::move(result)));
    }
  }

  std::vector<ResultPointer> analyze(Task& task, const Quantizer::ResultSink& sink,
                                     const Quantizer::FocusSource&) const override {
    task.advance(0);
    if (sink && !results_.empty()) sink(results_);
    return results_;
  }

  void reconstruct(std::size_t, Range, Task&, const Quantizer::ValueSink&) const override {
    refuseWeights(file_);
  }

 private:
  fs::path file_;
  std::vector<ResultPointer> results_;
};

const StoredTensor* datasetAt(const Contents& datasets, std::string_view path) {
  const auto found = std::ranges::find_if(
      datasets.tensors, [&](const StoredTensor& dataset) { return dataset.info.name == path; });
  return found == datasets.tensors.end() ? nullptr : &*found;
}

void requireKnownVersion(const JsonFields& header, const fs::path& file) {
  const std::int64_t version = header.count("version");
  if (version == 0) header.fail("has the version 0");
  if (version <= kVersion) return;
  throw FileError(file, fmt::format("is a saved analysis of version {}, and this Quantscope reads "
                                    "up to version {}; open it with a newer one",
                                    version, kVersion));
}

Columns checkedColumns(const Contents& datasets, std::string_view header, const fs::path& file) {
  // Nothing in it is compressed, so what it claims beyond its size is not there.
  std::error_code ignored;
  auto room = static_cast<std::int64_t>(file_size(datasets.files.front(), ignored));
  Columns columns;
  for (const StoredTensor& dataset : datasets.tensors) {
    const std::string& path = dataset.info.name;
    if (path == kHeaderPath || path == kChecksumPath) continue;
    room -= dataset.values.size;
    if (room < 0) throw FileError(file, "is damaged: it claims more data than it holds");
    columns[path] = {dataset.info.type, dataset.values.text()};
  }
  const StoredTensor* stored = datasetAt(datasets, kChecksumPath);
  if (!stored || stored->values.size != sizeof(std::uint32_t) ||
      elementsOf<std::uint32_t>(stored->values, 0, 1).front() != checksumOf(header, columns)) {
    throw FileError(file, "is damaged: its checksum does not match; copy or save it again");
  }
  return columns;
}

std::string descriptionOf(const std::string& title, const FixedResults& saved) {
  return fmt::format("A saved {} of {}, computed on {}. It holds no weights.",
                     saved.recipe ? "analysis" : "comparison", title, saved.device.value().name);
}

ModelPointer modelOf(const JsonFields& header, Records records, fs::path found,
                     const fs::path& path) {
  const auto saved = std::make_shared<SavedResults>(std::move(records.results), path);
  saved->device = {header.text("backend"), header.text("device"), header.text("why_cpu")};
  saved->unmatched = std::move(records.unmatched);
  if (header.has("other")) {
    saved->other = header.text("other");
  } else {
    saved->recipe = parseRecipe(header.object("recipe").dump(), path);
  }
  if (header.has("remainder")) {
    const JsonFields remainder(header.object("remainder"), path, "its remainder");
    saved->remainder = {remainder.count("bytes"), remainder.count("weights"),
                        static_cast<std::size_t>(remainder.count("weight_tensors"))};
    if (std::max(saved->remainder.bytes / 64, saved->remainder.weights) > limits::kElements) {
      remainder.fail("is beyond the limits");
    }
  }
  if (!records.sweep.entries.empty())
    saved->sweep = std::make_shared<Sweep>(std::move(records.sweep));
  saved->description = descriptionOf(header.text("title"), *saved);

  Catalogue catalogue{.path = path,
                      .title = header.text("title"),
                      .format = "quantscope-analysis",
                      .synthetic = header.flag("synthetic"),
                      .files = {std::move(found)},
                      .metadata = std::move(records.metadata),
                      .tensors = std::move(records.tensors)};
  ModelContext context{.fixed = saved};
  context.preparation.target = header.text("target");
  if (header.has("calibration")) context.preparation.calibration = header.text("calibration");
  context.preparation.imatrix = header.text("imatrix");
  context.preparation.activations = header.text("activations");
  saved->originalBytes = header.count("original_bytes");
  for (const nlohmann::json& notice : header.list("notices")) {
    if (!notice.is_string()) header.fail("has a notice that is no text");
    catalogue.notices.push_back(notice.get<std::string>());
  }
  const std::set<std::string> notices(catalogue.notices.begin(), catalogue.notices.end());
  for (const TensorInfo& tensor : catalogue.tensors) {  // Totals leave an estimate out.
    const bool estimated = notices.contains(estimateNotice(tensor.name));
    context.calibrations.push_back(
        estimated ? std::make_shared<Calibration>(Calibration{.estimated = true}) : nullptr);
  }
  return withContext(std::make_shared<WeightlessModel>(std::move(catalogue)), std::move(context));
}

}  // namespace

bool isSavedAnalysis(const Contents& datasets) {
  if (datasets.format != "hdf5") return false;
  const StoredTensor* header = datasetAt(datasets, kHeaderPath);
  return header && header->info.typeName == "string" && header->info.shape.empty();
}

ModelPointer openSavedAnalysis(const Contents& datasets, const fs::path& path) {
  const Extent& stored = datasetAt(datasets, kHeaderPath)->values;
  if (stored.size > limits::kHeaderBytes)
    throw FileError(path, "is damaged: its header is too long");
  std::string text = stored.text();
  text.resize(std::min(text.find('\0'), text.size()));
  const nlohmann::json json = parseJson(text, path, "its header");
  const JsonFields header(json, path, "its header");
  requireKnownVersion(header, path);

  Archive archive(checkedColumns(datasets, text, path), path);
  Records records;
  try {
    transfer(archive, records);
  } catch (const SchemeError& error) {
    throw FileError(path, fmt::format("has a scheme that this Quantscope does not know, so a newer "
                                      "one may be needed: {}",
                                      error.what()));
  }
  return modelOf(header, std::move(records), datasets.files.front(), path);
}

}  // namespace quantscope
