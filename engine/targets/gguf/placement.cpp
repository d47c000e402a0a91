#include "engine/targets/gguf/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/architecture/module_path.h"
#include "engine/errors.h"
#include "engine/io/memory_source.h"
#include "engine/io/views.h"
#include "engine/model/stored_values.h"
#include "engine/targets/gguf/tensor_rules.h"
#include "engine/targets/plain_values.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

using Tensors = std::vector<StoredTensor>;

/// Masks, positions and frequencies that old checkpoints hold, and that llama.cpp computes.
bool isBuffer(const StoredTensor& tensor) {
  const std::string& name = tensor.info.name;
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq") || name.ends_with("embeddings.position_ids");
}

void leaveOutUnused(Tensors& tensors, const ModelSpec& spec, const Architecture& architecture,
                    Folder& folder) {
  std::erase_if(tensors, isBuffer);
  std::string example;
  const std::size_t count = std::erase_if(tensors, [&](const StoredTensor& tensor) {
    const std::string& name = tensor.info.name;
    const bool unused = holdsAny(spec.unwrapped(name), architecture.leftOut) ||
                        (architecture.multimodal &&
                         (spec.of(name).besideDecoder || name.ends_with("image_newline")));
    if (unused && example.empty()) example = name;
    return unused;
  });
  if (count == 0) return;
  folder.notices.push_back(fmt::format(
      "the GGUF {}leaves out {} that llama.cpp does not run, such as {}",
      architecture.multimodal ? "holds the text model alone, without pictures or sound; it " : "",
      formatCount(static_cast<std::int64_t>(count), "tensor"), inQuotes(example)));
}

/// Empty if it has none.
std::string exportNameOf(const std::string& name, const ModelSpec& spec,
                         const Architecture& architecture) {
  // The first BERTs call a norm's parameters gamma and beta.
  constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
      {".weight", ".weight"}, {".bias", ".bias"}, {".gamma", ".weight"}, {".beta", ".bias"}, {}};
  const auto& [theirs, ours] =
      *std::ranges::find_if(kEndings, [&](const auto& pair) { return name.ends_with(pair.first); });
  const std::string module = spec.unwrapped(name.substr(0, name.size() - theirs.size()));
  for (const auto& [path, ggufName] : architecture.names) {
    if (!endsInAny(module, path)) continue;
    const std::optional<int> depth = spec.of(name).place.depth;
    return fmt::format("{}{}{}", depth ? fmt::format("blk.{}.", *depth) : "", ggufName, ours);
  }
  return spec.ggufNameOf(name).value_or("");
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

void requireFittingHead(const Architecture& architecture, const Settings& config) {
  const bool hasHead = architecture.slots.contains(kHead);
  if (architecture.head == (hasHead ? Architecture::Head::Never : Architecture::Head::Required)) {
    config.refuse(fmt::format("llama.cpp's {} needs tie_word_embeddings to be {}",
                              architecture.name, hasHead));
  }
}

[[noreturn]] void refuseMismatch(const std::string& problem, const Settings& config) {
  throw FileError(config.file(), "does not fit the weights: " + problem);
}

[[noreturn]] void refuseShape(const TensorInfo& info, const std::vector<std::int64_t>& expected,
                              const Settings& config) {
  refuseMismatch(fmt::format("{} has the shape [{}] instead of [{}]", inQuotes(info.name),
                             fmt::join(info.shape, ", "), fmt::join(expected, ", ")),
                 config);
}

/// Where a stack has each expert's gate above its up matrix, one slot stands for the two.
void fuseExperts(const std::string& name, Architecture& architecture) {
  constexpr std::string_view kFused = "ffn_gate_up_exps.weight";
  if (!name.ends_with(kFused)) return;
  const std::string block = name.substr(0, name.size() - kFused.size());
  const auto gate = architecture.slots.extract(block + "ffn_gate_exps.weight");
  const auto up = architecture.slots.extract(block + "ffn_up_exps.weight");
  if (!gate || !up) return;
  const std::vector<std::int64_t>& shape = gate.mapped().shape;
  Slot& fused = architecture.slots[name] = {{shape[0], 2 * shape[1], shape[2]}};
  if (architecture.takesFusedExperts) return;
  const std::int64_t matrix = shape[1] * shape[2];
  fused.cuts.push_back({gate.key(), shape, 2 * matrix, {{0, matrix}}});
  fused.cuts.push_back({up.key(), shape, 2 * matrix, {{matrix, 2 * matrix}}});
}

/// The rows `rows` of each head of `whole`, which has `headRows` for each.
StoredTensor partOfHeads(StoredTensor whole, const char* name, Range rows, std::int64_t headRows) {
  if (whole.info.packed || whole.info.dequantized) convertTo(DataType::F32, whole);
  TensorInfo& info = whole.info;
  const std::int64_t columns = info.shape[1];
  const std::int64_t elements = info.elements();
  info.shape = {info.shape[0] / headRows, rows.size(), columns};
  info.storedBytes =
      std::llround(static_cast<double>(info.storedBytes) / static_cast<double>(elements) *
                   static_cast<double>(info.elements()));
  info.partOf = info.name;
  info.name = fmt::format("{}.{}.weight", moduleOf(info.partOf), name);
  info.exportName.replace(info.exportName.rfind(kLatentKeysAndValues), std::string::npos,
                          fmt::format("attn_{}.weight", name));
  const Strided part{
      bytesOf(info.type), rows.begin * columns, info.shape, {headRows * columns, columns, 1}};
  whole.values = rowMajor(whole.values, part).value();
  return whole;
}

/// llama.cpp multiplies queries by the keys' part of DeepSeek's kv_b_proj, so its blocks run along
/// another axis than those of the values' part. Each becomes a tensor with a scheme of its own.
void divideLatentProjections(Tensors& tensors, const Architecture& architecture,
                             const Settings& config) {
  Tensors divided;
  for (StoredTensor& tensor : tensors) {
    const TensorInfo& info = tensor.info;
    const std::string block =
        info.exportName.substr(0, info.exportName.rfind(kLatentKeysAndValues));
    const auto keys = architecture.slots.find(block + "attn_k_b.weight");
    if (keys == architecture.slots.end() || !isFloating(info.type) || !info.note.empty()) {
      divided.push_back(std::move(tensor));
      continue;
    }
    const std::vector<std::int64_t>& values =
        architecture.slots.at(block + "attn_v_b.weight").shape;
    const std::int64_t keyRows = keys->second.shape.back();
    const std::int64_t headRows = keyRows + values[1];
    if (const std::vector shape{values[0] * headRows, values[2]}; shape != info.shape)
      refuseShape(info, shape, config);
    divided.push_back(partOfHeads(tensor, "k_b", {0, keyRows}, headRows));
    divided.push_back(partOfHeads(tensor, "v_b", {keyRows, headRows}, headRows));
  }
  tensors = std::move(divided);
}

/// Gives a tensor the type and the order that llama.cpp reads.
void conform(StoredTensor& tensor, const Slot& slot) {
  TensorInfo& info = tensor.info;
  const bool isHalf = info.type == DataType::F16 || info.type == DataType::BF16;
  if (info.type != DataType::F32 && (!isHalf || !reasonToLeaveAlone(info, {}).empty())) {
    convertTo(DataType::F32, tensor);
    info.rearranged = "converted to float32";
  }

  if (slot.transposed || slot.inputOrder) {
    info.turn = slot.transposed ? transposition(info.shape) : slot.inputOrder;
    setTurned(tensor, true);
    if (slot.inputOrder) info.rearranged = "columns permuted";
  } else if (slot.rotaryHeads > 0) {
    reorderRotaryRows(tensor, slot.rotaryHeads, RotaryOrder::Neighbours);
  }
}

/// llama.cpp refuses a file that has one tensor too many or too few, so we do so first.
class SlotFiller {
 public:
  SlotFiller(const Architecture& architecture, const ModelSpec& spec, const Settings& config)
      : slots_(architecture.slots), spec_(spec), config_(config) {}

  void place(StoredTensor& tensor) {
    TensorInfo& info = tensor.info;
    const auto found = slots_.find(info.exportName);
    if (found == slots_.end()) refuseStray(info);
    const Slot& slot = found->second;
    const std::optional<int> expert = spec_.of(info.name).place.expert;
    if (expert && (!slot.stacksExperts || *expert >= slot.shape[0])) refuseStray(info);
    checkValues(info, slot, expert.has_value());

    const auto [entry, isNew] = filled_.try_emplace(info.exportName, records_.size());
    if (isNew) records_.push_back({.tensor = info.name, .cuts = slot.cuts});
    conform(tensor, slot);
    Outline::Record& record = records_[entry->second];
    if (!expert && !isNew) refuseStray(info);
    if (isNew) record.type = ggufTypeNamed(toString(info.type))->id;
    if (!expert) return;

    // The tensors come by name, and so the experts of a stack in their order.
    if (std::ssize(record.experts) != *expert || (!isNew && record.experts.empty())) {
      mismatch(fmt::format("{} does not follow the expert before it", inQuotes(info.name)));
    }
    if (record.type != ggufTypeNamed(toString(info.type))->id) {
      config_.refuse(inQuotes(info.name) + " has another type than the other experts");
    }
    record.experts.push_back(info.name);
    info.fusedSet = stacks_.try_emplace(info.exportName, stacks_.size()).first->second;
  }

  std::vector<Outline::Record> finish() && {
    for (const auto& [name, slot] : slots_) {
      const auto found = filled_.find(name);
      if (found == filled_.end()) {
        mismatch("they lack the tensor that llama.cpp calls " + inQuotes(name));
      }
      const std::int64_t experts = std::ssize(records_[found->second].experts);
      if (experts > 0 && experts < slot.shape[0]) {
        mismatch(fmt::format("they lack expert {} of {}", experts, inQuotes(name)));
      }
    }
    return std::move(records_);
  }

 private:
  [[noreturn]] void refuseStray(const TensorInfo& info) const {
    config_.refuse("its architecture has no place for " + inQuotes(info.name));
  }

  [[noreturn]] void mismatch(const std::string& problem) const { refuseMismatch(problem, config_); }

  void checkValues(const TensorInfo& info, const Slot& slot, bool isExpert) const {
    if (!isFloating(info.type) || !info.note.empty()) {
      config_.refuse(fmt::format("{} holds no usable floating-point values", inQuotes(info.name)));
    }
    std::vector shape(slot.shape.begin() + (isExpert ? 1 : 0), slot.shape.end());
    if (slot.transposed) shape = transposition(shape).shape;
    if (shape != info.shape) refuseShape(info, shape, config_);
  }

  const std::map<std::string, Slot>& slots_;
  const ModelSpec& spec_;
  const Settings& config_;
  std::vector<Outline::Record> records_;
  std::map<std::string, std::size_t> filled_;  ///< The record of each slot.
  std::map<std::string, std::size_t> stacks_;  ///< The fusedSet of each slot of single experts.
};

StoredTensor ropeTensor(const std::string& name, std::vector<float> divisors) {
  const std::int64_t count = std::ssize(divisors);
  Extent values = inMemory(std::move(divisors));
  return {{.name = name,
           .typeName = std::string(toString(DataType::F32)),
           .shape = {count},
           .storedBytes = values.size,
           .rearranged = "added for the rope scaling"},
          std::move(values)};
}

}  // namespace

std::vector<Outline::Record> placeTensors(Contents& contents, Architecture architecture,
                                          const Settings& config, Folder& folder, Task& task) {
  const ModelSpec& spec = specOf(contents);
  Tensors& tensors = contents.tensors;
  leaveOutUnused(tensors, spec, architecture, folder);
  for (StoredTensor& tensor : tensors) {
    tensor.info.exportName = exportNameOf(tensor.info.name, spec, architecture);
    fuseExperts(tensor.info.exportName, architecture);
  }
  divideLatentProjections(tensors, architecture, config);
  // An embedding model is saved without a head.
  if (architecture.pools && findExported(tensors, kHead) == tensors.end()) architecture.tied = true;
  if (architecture.tied) tie(tensors, architecture, folder, task);
  requireFittingHead(architecture, config);

  SlotFiller filler(architecture, spec, config);
  for (StoredTensor& tensor : tensors) filler.place(tensor);
  std::vector<Outline::Record> records = std::move(filler).finish();
  for (auto& [name, divisors] : architecture.ropeTensors) {
    tensors.push_back(ropeTensor(name, std::move(divisors)));
    records.push_back({name, ggufTypeNamed(toString(DataType::F32))->id});
  }
  return records;
}

}  // namespace quantscope::gguf
