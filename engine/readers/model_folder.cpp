#include "engine/readers/model_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/model/usual_names.h"
#include "engine/platform/file.h"
#include "engine/readers/adapter/adapter.h"
#include "engine/readers/diagnosis.h"
#include "engine/readers/hub_cache.h"
#include "engine/readers/quantized/quantized_checkpoint.h"
#include "engine/readers/reader.h"
#include "engine/readers/series.h"
#include "engine/readers/shards.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

/// Files that have a model's extension but only accompany one.
constexpr std::string_view kCompanions[] = {"training_args", "optimizer", "scheduler", "scaler",
                                            "rng_state",     "mmproj",    "imatrix"};

constexpr const char* kPipelineIndex = "model_index.json";

struct Listing {
  Names files;
  Names folders;
};

Listing list(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    (entry->is_directory(ignored) ? listing.folders : listing.files).insert(name);
  }
  if (error) throw FileError(folder, "cannot be listed: " + error.message());
  return listing;
}

bool isCompanion(std::string_view name) {
  return std::ranges::any_of(kCompanions, [&](auto start) { return name.starts_with(start); });
}

bool isIndexOf(std::string_view extension, std::string_view name) {
  if (extension == ".h5" && name.ends_with(".weights.json")) return true;
  // That of a variant is model.safetensors.index.fp16.json.
  return name.ends_with(".json") && name.find(fmt::format("{}.index.", extension)) != name.npos;
}

/// One name for each model with that extension: its index, its first shard, or its one file.
Names modelsWith(std::string_view extension, const Names& files) {
  Names models;
  for (const std::string& name : files) {
    const std::string lower = lowerCased(name);
    if (isIndexOf(extension, lower) && !isCompanion(lower)) models.insert(name);
  }
  const bool indexed = !models.empty();
  for (const std::string& name : files) {
    const std::string lower = lowerCased(name);
    if (!lower.ends_with(extension) || isCompanion(lower)) continue;
    const std::optional<Series> series = seriesOf(name);
    if (!indexed || isUsualModelName(name)) models.insert(series ? series->member(1) : name);
  }
  return models;
}

bool isAdapter(std::string_view name) { return name.starts_with("adapter_model."); }

bool isBase(const std::string& name) {
  return !isAdapter(name) && (isUsualModelName(name) || seriesOf(name)) &&
         (name.find(".safetensors") != name.npos || name.find(".bin") != name.npos);
}

/// The equally good models among `files`. A usual name counts for more than a better format.
Names bestModels(Names files) {
  if (std::ranges::any_of(files, isBase)) std::erase_if(files, isAdapter);
  Names best;
  for (const std::string_view extension : kWeightExtensions) {
    Names models = modelsWith(extension, files);
    for (const std::string_view stem : kUsualStems) {
      for (const std::string& name : {fmt::format("{}{}", stem, extension),
                                      fmt::format("{}{}.index.json", stem, extension)}) {
        if (models.contains(name)) return {name};
      }
    }
    if (best.empty()) best = std::move(models);
  }
  return best;
}

/// Joining waits until all shards are read, since scales may lie in another than their codes.
Contents joined(Contents contents, const fs::path& file) {
  // Only the graph of an ONNX model says what its scales apply to, and GGUF's blocks hold theirs.
  if (contents.format != "ONNX" && contents.format != "gguf") joinQuantizedWeights(contents, file);
  return contents;
}

/// Our own containers hold what was merged when they were written.
Contents adapted(Contents whole, const fs::path& file) {
  if ((whole.format == "safetensors" || whole.format == "PyTorch") &&
      !isAdapter(file.filename().native())) {
    mergeAdapterIn(file.has_parent_path() ? file.parent_path() : ".", whole);
  }
  return whole;
}

const std::string& onlyOne(const Names& models, const fs::path& folder) {
  if (models.size() == 1) return *models.begin();
  throw FileError(folder,
                  fmt::format("holds {} models, such as {} and {}; open one of them", models.size(),
                              inQuotes(*models.begin()), inQuotes(*std::next(models.begin()))));
}

Contents readOnlyModel(const fs::path& folder, const Names& models) {
  const fs::path first = folder / onlyOne(models, folder);
  const std::optional<Series> series = seriesOf(*models.begin());
  // The parts of a GGUF file find each other.
  if (!series || lowerCased(series->extension) == ".gguf") return readModelFile(first);
  std::vector<fs::path> shards;
  for (int number = 1; number <= series->count; ++number) {
    shards.push_back(folder / series->member(number));
  }
  return adapted(joined(readShards(folder, shards), first), first);
}

std::string downloadAdvice(const fs::path& folder) {
  const std::string repository = repositoryOf(folder);
  if (repository.empty()) return {};
  return "; download the weights with --download, or with: hf download " + repository;
}

/// A diffusers pipeline, as one model whose names start with those of its parts.
Contents readPipeline(const fs::path& folder, const Listing& listing) {
  const nlohmann::json index = loadJson(folder / kPipelineIndex);
  Contents all{.files = {folder / kPipelineIndex}};
  for (const std::string& name : listing.folders) {
    const auto entry = index.find(name);
    if (entry == index.end() || !entry->is_array() || entry->empty() || entry->front().is_null()) {
      continue;
    }
    const Names files = list(folder / name).files;
    const Names models = bestModels(files);
    if (models.empty() && !files.contains("config.json")) continue;  // A tokenizer or a scheduler.
    if (models.empty()) {
      throw FileError(folder, fmt::format("the weights of its part {} are missing; download them, "
                                          "or open the folder of another part",
                                          inQuotes(name)));
    }
    Contents part = readOnlyModel(folder / name, models);
    for (StoredTensor& tensor : part.tensors) tensor.info.name.insert(0, name + ".");
    append(std::move(part), all, folder);
  }
  if (all.format.empty()) {
    throw FileError(folder,
                    "holds no model: none of its parts has weights" + downloadAdvice(folder));
  }
  return all;
}

/// Files that only their content tells, such as XGBoost's JSON among configs.
Names modelsByContent(const fs::path& folder, const Names& files) {
  Names models;
  for (const std::string& name : files) {
    if (!lowerCased(name).ends_with(".json")) continue;
    if (std::error_code ignored; !is_regular_file(folder / name, ignored)) continue;
    if (readerFor(InputFile(folder / name).peek(0, kProbeBytes)) != nullptr) models.insert(name);
  }
  return models;
}

}  // namespace

Names modelsAmong(Names files) { return bestModels(std::move(files)); }

std::string modelHiddenBy(const std::string& added, Names files) {
  const Names before = bestModels(files);
  files.insert(added);
  return before.empty() || bestModels(files).contains(*before.begin()) ? "" : *before.begin();
}

Contents readModelFile(const fs::path& path) {
  const std::string head = InputFile(path).peek(0, kProbeBytes);
  const bool isIndex = readerFor(head) == nullptr && startsJsonObject(head);
  Contents contents = joined(isIndex ? readShardIndex(path) : readWeightFile(path), path);
  // A file with a name of its own, such as a shard or what `decode` wrote, is not the folder's
  // model.
  if (!isIndex && !isUsualModelName(path.filename().native())) return contents;
  return adapted(std::move(contents), path);
}

Contents readModelFolder(const fs::path& folder) {
  const Listing listing = list(folder);
  if (listing.files.contains(kPipelineIndex)) return readPipeline(folder, listing);
  Names models = bestModels(listing.files);
  if (models.empty()) models = modelsByContent(folder, listing.files);
  if (!models.empty()) return readOnlyModel(folder, models);

  // As in repositories that keep their only weights in onnx/.
  Names folders;
  for (const std::string& name : listing.folders) {
    if (openForReading(folder / name) && !bestModels(list(folder / name).files).empty()) {
      folders.insert(name);
    }
  }
  if (!folders.empty()) return readModelFolder(folder / onlyOne(folders, folder));
  throw FileError(folder, "holds no model: there is no file of weights and no shard index in it" +
                              downloadAdvice(folder));
}

}  // namespace quantscope
