#include "engine/targets/folder/source_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/io/text.h"
#include "engine/model/stored_values.h"
#include "engine/readers/model_folder.h"
#include "engine/readers/series.h"
#include "engine/targets/folder/side_weights.h"
#include "engine/targets/plain_values.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// A file on its own may lie among anything, so its neighbours count only if a config says so.
void addCompanions(const Catalogue& opened, SourceFolder& folder, Contents& contents) {
  const fs::path& firstFile = opened.files.front();
  const fs::path home = firstFile.has_parent_path() ? firstFile.parent_path() : ".";
  const bool usualName = isUsualModelName(firstFile.filename().native());
  if (const ModelConfig* config = specOf(opened).config()) folder.config = *config;

  for (const char* stem : {"diffusion_pytorch_model", "adapter_model"}) {
    if (firstFile.filename().native().starts_with(stem)) folder.stem = stem;
  }
  if (!folder.config && !usualName) return;
  if (folder.config) contents.files.push_back(folder.config->path);
  folder.companions = companionsOf(firstFile, folder.notices);
  if (folder.config && usualName) {
    for (const SideWeights& side : sideWeightsOf(opened)) {
      folder.companions.push_back(companionAt(home, side.file.filename()));
      folder.sideTensors.insert(folder.sideTensors.end(), side.tensors.begin(), side.tensors.end());
    }
  }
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
  const auto hasRole = [&](const StoredTensor& tensor, LayerRole role) {
    return isFloating(tensor.info.type) && specOf(contents).of(tensor.info.name).place.role == role;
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

/// An adapter may have parted a head from its embedding. vLLM would skip it if they stayed tied.
void untieOwnHead(SourceFolder& folder, const Contents& contents) {
  const auto isAdapter = [](const fs::path& file) {
    return file.filename() == "adapter_config.json";
  };
  const auto isHead = [&](const StoredTensor& tensor) {
    return specOf(contents).unwrapped(tensor.info.name) == "lm_head.weight";
  };
  if (!folder.config || !folder.config->tiesEmbeddings.value_or(true)) return;
  const std::string& className = folder.config->className;
  if ((className.ends_with("ForCausalLM") || className.ends_with("LMHeadModel")) &&
      std::ranges::any_of(contents.files, isAdapter) &&
      std::ranges::any_of(contents.tensors, isHead)) {
    folder.configChanges["tie_word_embeddings"] = "false";
  }
}

/// Such a model computes nonsense without the config that an export replaces.
void requireNoRotations(const ModelConfig& config) {
  if (const std::string name = config.activationRotation(); !name.empty()) {
    throw FileError(config.path,
                    fmt::format("its transform_config rotates activations by {}, which an export "
                                "would not do; open the model as it was before it was rotated",
                                inQuotes(name)));
  }
}

/// A loader builds the model from its config, and so without the wrappers that it was saved in.
void unwrap(Contents& contents) {
  for (StoredTensor& tensor : contents.tensors) {
    std::string name = specOf(contents).unwrapped(tensor.info.name);
    if (name != tensor.info.name) tensor.info.exportName = std::move(name);
  }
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
  if (mayHaveFolder && !opened.files.empty()) addCompanions(opened, folder, contents);
  if (folder.config) {
    requireNoRotations(*folder.config);
    unwrap(contents);
  }
  folder.type = loadedTypeOf(opened, folder.config);
  const bool decoded = decodeQuantized(folder.type, contents);
  if (decoded && folder.config && folder.config->values->contains("quantization")) {
    throw FileError(folder.config->path,
                    "is of an MLX model, whose names and axes need not be those of transformers; "
                    "open the model that it was converted from");
  }
  if (folder.config && folder.config->quantized) {
    if (!decoded) {
      throw FileError(folder.config->path,
                      "says that the model is quantized, in a way that Quantscope does not decode; "
                      "open the unquantized model");
    }
    folder.configChanges["quantization_config"] = "";
  }
  dropTiedCopies(folder, contents, task);
  untieOwnHead(folder, contents);
  folder.model = makeModel({.path = opened.path, .title = opened.title}, std::move(contents));
  return folder;
}

}  // namespace quantscope
