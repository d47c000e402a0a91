#include "engine/targets/folder/source_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/model/stored_values.h"
#include "engine/model/usual_names.h"
#include "engine/readers/model_folder.h"
#include "engine/readers/series.h"
#include "engine/targets/folder/side_weights.h"
#include "engine/targets/plain_values.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// Whether the folder's own model, which its config describes, has other tensors than this file.
bool namesOtherModel(const Catalogue& opened, const fs::path& home) try {
  const Contents own = withSpec(readModelFolder(home));
  std::set<std::string> ends;  // Without the prefix that a head adds.
  for (const StoredTensor& tensor : own.tensors) {
    const std::string name = specOf(own).unwrapped(tensor.info.name);
    ends.insert({name, name.substr(name.find('.') + 1)});
  }
  const auto isShared = [&](const TensorInfo& tensor) {
    const std::string name = specOf(opened).unwrapped(tensor.name);
    return ends.contains(name) || ends.contains(name.substr(name.find('.') + 1));
  };
  return 2 * std::ranges::count_if(opened.tensors, isShared) < std::ssize(opened.tensors);
} catch (const FileError&) {
  return false;  // The folder has no one model to tell by.
}

/// A file on its own may lie among anything, so its neighbours count only if a config says so.
void addCompanions(const Catalogue& opened, SourceFolder& folder, Contents& contents) {
  const fs::path& firstFile = opened.files.front();
  const fs::path home = firstFile.has_parent_path() ? firstFile.parent_path() : ".";
  const bool usualName = isUsualModelName(firstFile.filename().native());
  const ModelConfig* config = specOf(opened).config();
  if (config != nullptr && (usualName || !namesOtherModel(opened, home))) folder.config = *config;

  for (const char* stem : {"diffusion_pytorch_model", "adapter_model"}) {
    if (firstFile.filename().native().starts_with(stem)) folder.stem = stem;
  }
  if (!folder.config && !usualName) return;
  if (folder.config) contents.files.push_back(folder.config->path);
  folder.companions = companionsOf(firstFile, folder.notices);
  if (folder.config && usualName) {
    for (const SideWeights& side : sideWeightsOf(opened)) {
      if (!side.isKnown) {
        folder.notices.push_back(side.file.filename().string() +
                                 " stays behind, since no loader reads it with the model");
        continue;
      }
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
    return specOf(contents).of(tensor.info.name).place.role == LayerRole::Head;
  };
  if (folder.config->isCausalLm() && std::ranges::any_of(contents.files, isAdapter) &&
      std::ranges::any_of(contents.tensors, isHead)) {
    folder.configChanges["tie_word_embeddings"] = "false";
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
    if (tensor.name.find(".base_layer.") != std::string::npos &&
        tensor.name.starts_with("base_model.")) {
      return "is the whole state of a PEFT model, whose adapter is not merged; save it with "
             "merge_and_unload, or the base and the adapter apart";
    }
    if (!tensor.note.starts_with("quantized")) continue;
    return fmt::format("{} is {}; open the unquantized model", inQuotes(tensor.name), tensor.note);
  }
  return {};
}

SourceFolder openSourceFolder(const std::shared_ptr<const Model>& source, Task& task,
                              std::span<const ExpertForm> expertForms) {
  const Catalogue& opened = source->catalogue();
  Contents contents = contentsOf(source);
  SourceFolder folder;
  if (mayHaveConfig(opened.format) && !opened.files.empty())
    addCompanions(opened, folder, contents);
  if (folder.config) {
    folder.config->requireNoRotations();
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
    for (const std::string& key : folder.config->quantizationKeys()) folder.configChanges[key] = "";
  }
  if (folder.config && folder.config->tiesEmbeddings.value_or(true)) {
    dropTiedCopies(folder, contents, task);
    untieOwnHead(folder, contents);
  }
  folder.model = makeModel({.path = opened.path, .title = opened.title}, std::move(contents));
  if (folder.config) folder.stacks = expertStacksOf(*folder.model, expertForms);
  return folder;
}

}  // namespace quantscope
