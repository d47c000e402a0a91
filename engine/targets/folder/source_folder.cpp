#include "engine/targets/folder/source_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/architecture/place.h"
#include "engine/io/text.h"
#include "engine/model/stored_values.h"
#include "engine/readers/model_folder.h"
#include "engine/readers/series.h"
#include "engine/targets/plain_values.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// A file on its own may lie among anything, so its neighbours count only if a config says so.
void addCompanions(const fs::path& firstFile, SourceFolder& folder, Contents& contents) {
  const fs::path home = firstFile.has_parent_path() ? firstFile.parent_path() : ".";
  const bool usualName = isUsualModelName(firstFile.filename().native());
  try {
    if (std::error_code ignored; exists(symlink_status(home / "config.json", ignored))) {
      folder.config = loadModelConfig(home / "config.json");
    }
  } catch (const FileError&) {
    if (usualName) throw;
  }
  if (folder.config && !folder.config->describesModel && !usualName) folder.config.reset();

  for (const char* stem : {"diffusion_pytorch_model", "adapter_model"}) {
    if (firstFile.filename().native().starts_with(stem)) folder.stem = stem;
  }
  if (!folder.config && !usualName) return;
  if (folder.config) contents.files.push_back(folder.config->path);
  folder.companions = companionsIn(home, folder.config && folder.config->hasOwnCode);
  for (const Companion& companion : folder.companions) {
    contents.files.push_back(home / companion.name);
  }
}

DataType loadedTypeOf(const Catalogue& model, const std::optional<ModelConfig>& config) {
  std::map<DataType, std::int64_t> weights{{DataType::F32, 0}};
  for (const TensorInfo& tensor : model.tensors) {
    const DataType type = tensor.packed ? tensor.packed->originalType : tensor.type;
    if (isFloating(type) && bytesOf(type) > 1) weights[type] += tensor.elements();
  }
  const DataType usual =
      std::ranges::max_element(weights, {}, [](auto pair) { return pair.second; })->first;
  const DataType type = config ? config->type.value_or(usual) : usual;
  return type == DataType::F64 ? DataType::F32 : type;
}

/// A PyTorch file lists a tied weight under each of its names. Only a config can restore them.
void dropTiedCopies(SourceFolder& folder, Contents& contents, Task& task) {
  if (!folder.config || !folder.config->tiesEmbeddings.value_or(true)) return;
  const auto hasRole = [](const StoredTensor& tensor, LayerRole role) {
    return isFloating(tensor.info.type) && placeOf(tensor.info.name).role == role;
  };
  const auto embedding = std::ranges::find_if(contents.tensors, [&](const StoredTensor& tensor) {
    return tensor.info.name == "shared.weight" || tensor.info.name.ends_with(".shared.weight");
  });
  const bool isShared = embedding != contents.tensors.end();
  const auto kept = isShared ? embedding : std::ranges::find_if(contents.tensors, [&](auto& any) {
    return hasRole(any, LayerRole::Embedding);
  });
  if (kept == contents.tensors.end()) return;

  std::set<std::string> copies;
  for (const StoredTensor& tensor : contents.tensors) {
    const bool mayBeTied =
        hasRole(tensor, LayerRole::Head) || (isShared && hasRole(tensor, LayerRole::Embedding));
    if (!mayBeTied || &tensor == &*kept || !haveSameValues(tensor, *kept, task)) continue;
    copies.insert(tensor.info.name);
    folder.notices.push_back(
        fmt::format("{} is tied to {}, and is written once", tensor.info.name, kept->info.name));
    if (!folder.config->tiesEmbeddings) folder.configChanges["tie_word_embeddings"] = "true";
  }
  std::erase_if(contents.tensors,
                [&](const StoredTensor& tensor) { return copies.contains(tensor.info.name); });
}

}  // namespace

std::string folderRefusal(const Catalogue& model) {
  if (!model.files.empty() && model.files.front().filename() == "model_index.json") {
    return "is a pipeline of several models; export the folder of each part on its own";
  }
  const std::optional<Series> series =
      model.files.empty() ? std::nullopt : seriesOf(model.files.front().filename());
  const auto isShard = [](const fs::path& file) { return seriesOf(file.filename()).has_value(); };
  if (series && std::ranges::count_if(model.files, isShard) < series->count) {
    return fmt::format("is one of {} shards; open their folder", series->count);
  }
  for (const TensorInfo& tensor : model.tensors) {
    if (!tensor.note.starts_with("quantized")) continue;
    return fmt::format("{} is {}; open the unquantized model", inQuotes(tensor.name), tensor.note);
  }
  return {};
}

SourceFolder openSourceFolder(const std::shared_ptr<const Model>& source, Task& task) {
  const Catalogue& opened = source->catalogue();
  Contents contents = contentsOf(source);
  SourceFolder folder;
  // The other formats name their tensors in ways that no config beside them describes.
  const bool mayHaveFolder = opened.format == "safetensors" || opened.format == "PyTorch" ||
                             opened.format.starts_with("quantscope");
  if (mayHaveFolder && !opened.files.empty()) addCompanions(opened.files.front(), folder, contents);
  folder.type = loadedTypeOf(opened, folder.config);
  const bool decoded = decodeQuantized(folder.type, contents);
  if (folder.config && folder.config->quantized) {
    if (!decoded) {
      throw FileError(folder.config->path,
                      "says that the model is quantized, in a way that Quantscope does not decode; "
                      "open the unquantized model");
    }
    folder.configChanges["quantization_config"] = "";
  }
  dropTiedCopies(folder, contents, task);
  folder.model = makeModel({.path = opened.path, .title = opened.title}, std::move(contents));
  return folder;
}

}  // namespace quantscope
