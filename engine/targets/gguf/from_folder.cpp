#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/io/memory_source.h"
#include "engine/model/stored_values.h"
#include "engine/readers/quantized/bare_codes.h"
#include "engine/readers/quantized/quantized_checkpoint.h"
#include "engine/targets/folder/side_weights.h"
#include "engine/targets/gguf/architecture.h"
#include "engine/targets/gguf/arrangement.h"
#include "engine/targets/gguf/pooling.h"
#include "engine/targets/gguf/tensor_rules.h"
#include "engine/targets/gguf/tokenizer.h"
#include "engine/targets/plain_values.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

using Tensors = std::vector<StoredTensor>;

/// Masks and frequencies that old checkpoints hold, and that llama.cpp computes.
bool isBuffer(const StoredTensor& tensor) {
  const std::string& name = tensor.info.name;
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq");
}

Tensors::iterator findExported(Tensors& tensors, std::string_view name) {
  return std::ranges::find(tensors, name, [](const StoredTensor& tensor) -> std::string_view {
    return tensor.info.exportName;
  });
}

/// Without a head, llama.cpp uses the embedding. A checkpoint may hold either of the two, or both.
void tie(Tensors& tensors, Architecture& architecture, Folder& folder, Task& task) {
  const auto head = findExported(tensors, kHead);
  const auto embedding = findExported(tensors, kEmbedding);
  if (head != tensors.end() && embedding == tensors.end()) {
    head->info.exportName = kEmbedding;
  } else if (head != tensors.end() && haveSameValues(*head, *embedding, task)) {
    tensors.erase(head);
  } else if (head != tensors.end()) {
    folder.notices.emplace_back(
        "config.json ties the head to the embedding, but they differ, so both are written");
    return;
  }
  architecture.slots.erase(kHead);
}

std::vector<std::int64_t> sourceShapeOf(const Slot& slot) {
  return slot.transposed ? std::vector{slot.shape[1], slot.shape[0]} : slot.shape;
}

/// llama.cpp refuses a file that has one tensor too many or too few, so we do so first.
void checkTensors(const Tensors& tensors, std::map<std::string, Slot> slots,
                  const Settings& config) {
  const auto mismatch = [&](const std::string& problem) {
    throw FileError(config.file(), "does not fit the weights: " + problem);
  };
  for (const StoredTensor& tensor : tensors) {
    const TensorInfo& info = tensor.info;
    const auto slot = slots.extract(info.exportName);
    if (!slot) config.refuse("its architecture has no place for " + inQuotes(info.name));
    if (!isFloating(info.type) || !info.note.empty()) {
      config.refuse(fmt::format("{} holds no usable floating-point values", inQuotes(info.name)));
    }
    if (const auto shape = sourceShapeOf(slot.mapped()); shape != info.shape) {
      mismatch(fmt::format("{} has the shape [{}] instead of [{}]", inQuotes(info.name),
                           fmt::join(info.shape, ", "), fmt::join(shape, ", ")));
    }
  }
  if (!slots.empty()) {
    mismatch("they lack the tensor that llama.cpp calls " + inQuotes(slots.begin()->first));
  }
}

/// Gives a tensor the type and the order that llama.cpp reads.
void conform(StoredTensor& tensor, const Slot& slot) {
  TensorInfo& info = tensor.info;
  const bool isHalf = info.type == DataType::F16 || info.type == DataType::BF16;
  if (info.type != DataType::F32 && (!isHalf || !reasonToLeaveAlone(info, {}).empty())) {
    convertTo(DataType::F32, tensor);
    info.rearranged = "converted to float32";
  }

  if (slot.transposed) {
    info.turn = transposition(info.shape);
    setTurned(tensor, true);
  } else if (slot.rotaryHeads > 0) {
    reorderRotaryRows(tensor, slot.rotaryHeads, RotaryOrder::Neighbours);
  }
}

StoredTensor ropeTensor(std::vector<float> divisors) {
  const std::int64_t count = std::ssize(divisors);
  Extent values = computed<float>(count, [all = std::move(divisors)](std::int64_t first, auto out) {
    std::copy_n(all.begin() + first, out.size(), out.begin());
  });
  return {{.name = "rope_freqs.weight",
           .typeName = std::string(toString(DataType::F32)),
           .shape = {count},
           .storedBytes = values.size,
           .rearranged = "added for the rope scaling"},
          std::move(values)};
}

/// Refuses a `quant_method` whose floating-point weights may not be those that its layers apply, as
/// with BitNet's, which are rounded as the model runs.
void requireKnownMethod(const Settings& config) {
  const std::string method =
      lowerCased(config.part("quantization_config").text("quant_method", ""));
  if (method.empty() || isDecodedMethod(method)) return;
  config.refuse("its quant_method is " + inQuotes(method));
}

/// Tells of the weights outside the index, such as a draft head.
void noteSideWeights(const Catalogue& model, Folder& folder) {
  for (const SideWeights& side : sideWeightsOf(model)) {
    folder.notices.push_back(fmt::format(
        "the GGUF leaves out {}, which transformers does not load with the model either",
        side.file.filename().string()));
  }
}

}  // namespace

Arranged arrangeFolder(const std::shared_ptr<const Model>& source, Task& task) {
  Contents contents = contentsOf(source);
  Tensors& tensors = contents.tensors;
  const std::filesystem::path& first = contents.files.front();
  Folder folder(first.has_parent_path() ? first.parent_path() : ".");
  const ModelSpec& spec = specOf(contents);
  const Settings config = folder.config(spec);
  spec.config()->requireNoRotations();
  requireKnownMethod(config);
  requireDecoded(source->catalogue());
  noteSideWeights(source->catalogue(), folder);

  Outline outline;
  Architecture architecture =
      readArchitecture(config, std::ssize(tensors), folder, outline.metadata);
  outline.metadata.setText("general.type", "model");
  outline.metadata.setText("general.name", source->catalogue().title);

  const bool pools = readPooling(architecture.name, folder, outline.metadata);

  decodeQuantized(DataType::F32, contents);
  std::erase_if(tensors, isBuffer);
  for (StoredTensor& tensor : tensors) {
    tensor.info.exportName = spec.ggufNameOf(tensor.info.name).value_or("");
  }
  // An embedding model is saved without a head.
  if (pools && findExported(tensors, kHead) == tensors.end()) architecture.tied = true;
  if (architecture.tied) tie(tensors, architecture, folder, task);
  checkTensors(tensors, architecture.slots, config);
  for (StoredTensor& tensor : tensors) {
    conform(tensor, architecture.slots.at(tensor.info.exportName));
  }
  if (!architecture.ropeDivisors.empty()) {
    tensors.push_back(ropeTensor(std::move(architecture.ropeDivisors)));
  }
  for (const StoredTensor& tensor : tensors) {
    outline.records.push_back({tensor.info.name, ggufTypeNamed(toString(tensor.info.type))->id});
  }

  readTokenizer(config, architecture.vocabulary, folder, outline.metadata);
  task.advance(0);
  std::ranges::move(folder.filesRead, std::back_inserter(contents.files));
  return {std::move(contents), makeArrangement(std::move(outline)), std::move(folder.notices)};
}

}  // namespace quantscope::gguf
