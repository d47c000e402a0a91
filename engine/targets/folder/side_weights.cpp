#include "engine/targets/folder/side_weights.h"

#include <algorithm>
#include <set>

#include "engine/architecture/model_spec.h"
#include "engine/architecture/module_path.h"
#include "engine/errors.h"
#include "engine/model/usual_names.h"
#include "engine/readers/reader.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// The heads that FlagEmbedding and TRL save beside a model with torch.save.
constexpr std::string_view kPickledHeads[] = {"colbert_linear.pt", "sparse_linear.pt",
                                              "value_head.bin"};

/// Mistral's own copy of a model shares no name with that of transformers.
constexpr std::string_view kOtherCopies[] = {"consolidated", "adapter", "optimizer", "ema"};

/// What draft heads and further heads are called in the names of their files.
constexpr std::string_view kHeadWords[] = {"mtp",   "nextn", "medusa", "eagle",
                                           "draft", "head",  "heads"};

bool hasKnownName(std::string name) {
  if (std::ranges::count(kPickledHeads, name) > 0) return true;
  name = lowerCased(name);
  std::ranges::replace_if(name, [](char c) { return c == '-' || c == '_'; }, '.');
  return std::ranges::any_of(kHeadWords,
                             [&](std::string_view word) { return holdsAny(name, word); });
}

Contents contentsIfReadable(const std::filesystem::path& file) try {
  return readWeightFile(file);
} catch (const FileError&) {
  if (hasKnownName(file.filename())) throw;
  return {};
}

bool mayHoldLayers(const std::string& name) {
  const auto starts = [&](std::string_view start) { return name.starts_with(start); };
  return std::ranges::count(kPickledHeads, name) > 0 ||
         (name.ends_with(".safetensors") && !name.starts_with('.') && !isUsualModelName(name) &&
          std::ranges::none_of(kOtherCopies, starts));
}

}  // namespace

bool isHeadFileName(const std::string& name) { return mayHoldLayers(name) && hasKnownName(name); }

std::vector<SideWeights> sideWeightsOf(const Catalogue& model) {
  namespace fs = std::filesystem;
  const fs::path folder =
      model.files.front().has_parent_path() ? model.files.front().parent_path() : ".";
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (mayHoldLayers(entry->path().filename())) names.insert(entry->path().filename());
  }
  if (error) throw FileError(folder, "cannot be listed: " + error.message());
  for (const fs::path& file : model.files) names.erase(file.filename());

  // With or without the prefix that a head puts before them.
  std::set<std::string> own;
  for (const TensorInfo& tensor : model.tensors) {
    const std::string name = specOf(model).unwrapped(tensor.name);
    own.insert({name, name.substr(name.find('.') + 1)});
  }
  own.erase("weight");
  own.erase("bias");
  const auto isForeign = [&](const StoredTensor& tensor) {
    const std::string& name = tensor.info.name;
    return name.find("lora_") != std::string::npos || name.starts_with("blk.");
  };
  const auto isOwn = [&](const StoredTensor& tensor) { return own.contains(tensor.info.name); };
  const auto isWeight = [](const StoredTensor& tensor) {
    return endsInAny(tensor.info.name, "weight");
  };

  std::vector<SideWeights> found;
  for (const std::string& name : names) {
    const Contents contents = contentsIfReadable(folder / name);
    // A draft model may repeat the embedding and the head, but a copy repeats nearly all.
    if (contents.format.starts_with("quantscope") ||
        std::ranges::none_of(contents.tensors, isWeight) ||
        std::ranges::any_of(contents.tensors, isForeign) ||
        std::ranges::count_if(contents.tensors, isOwn) >
            std::min<std::ptrdiff_t>(2, std::ssize(contents.tensors) - 1)) {
      continue;
    }
    SideWeights& side =
        found.emplace_back(SideWeights{.file = folder / name, .isKnown = hasKnownName(name)});
    for (const StoredTensor& tensor : contents.tensors) side.tensors.push_back(tensor.info);
  }
  return found;
}

}  // namespace quantscope
