#include "engine/compare/pairing.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/architecture/model_spec.h"
#include "engine/compare/name_matching.h"
#include "engine/model/natural_order.h"
#include "engine/model/stored_values.h"
#include "engine/recipe/default_rule.h"
#include "engine/targets/gguf/arrangement.h"
#include "engine/targets/prepare.h"
#include "engine/text.h"
#include "kernels/comparison.h"

namespace quantscope {
namespace {

using Shape = std::vector<std::int64_t>;

constexpr const char* kNotInOther = "not in the other file";

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

bool isTransposeOf(const TensorInfo& a, const TensorInfo& b) {
  return a.shape.size() == 2 && b.shape == Shape{a.shape[1], a.shape[0]};
}

bool isSquare(const TensorInfo& tensor) {
  return tensor.shape.size() == 2 && tensor.shape[0] == tensor.shape[1];
}

bool holdsWeights(const TensorInfo& tensor) {
  return isFloating(tensor.type) && tensor.note.empty();
}

/// Why two tensors of one name cannot be compared, or nothing if they can.
std::string obstacleBetween(const TensorInfo& original, const TensorInfo& other) {
  if (!other.note.empty()) return "in the other file: " + other.note;
  if (!original.note.empty()) return "in the original: " + original.note;
  if (holdsWeights(original) ? !holdsWeights(other) : original.typeName != other.typeName) {
    return fmt::format("{} cannot be compared with the other file's {}", original.typeName,
                       other.typeName);
  }
  if (squeezed(original.shape) != squeezed(other.shape) &&
      !(holdsWeights(original) && isTransposeOf(original, other))) {
    return "the other file has it as " + formatShape(other.shape);
  }
  return {};
}

StoredTensor transposed(StoredTensor tensor) {
  transpose(tensor);
  return tensor;
}

/// Whether some weights from the middle of two tensors differ by less than half their energy.
/// Unrelated weights differ by twice it.
bool resembles(const StoredTensor& original, const StoredTensor& other) {
  constexpr std::int64_t kSampleWeights = 8192;
  const std::int64_t count = original.info.elements();
  const std::int64_t first = std::max<std::int64_t>((count - kSampleWeights) / 2, 0);
  const Range sample{first, std::min(count, first + kSampleWeights)};
  const Statistics statistics =
      differenceOf(floatsOf(original, sample), floatsOf(other, sample), 0).statistics;
  return statistics.errorSquares <= statistics.weightSquares / 2;
}

/// Runtimes that know only linear layers store GPT-2's matrices the other way round. A square's
/// shape does not tell, so its values must.
void turnTransposed(Pairing& pairing, Task& task) {
  for (std::size_t i = 0; i < pairing.others.size(); ++i) {
    StoredTensor& original = pairing.originals.tensors[i];
    const StoredTensor& other = pairing.others[i];
    if (!holdsWeights(original.info) || !isTransposeOf(original.info, other.info) ||
        original.info.elements() == 0 || squeezed(original.info.shape).size() < 2) {
      continue;
    }
    task.advance(0);
    if (!isSquare(original.info) ||
        (!resembles(original, other) && resembles(transposed(original), other))) {
      original = transposed(std::move(original));
    }
  }
}

/// The heads within which a GGUF interleaves the two halves of a tensor's rows, or zero.
std::int64_t rotaryHeadsOf(const Catalogue& gguf, const std::string& tensor) {
  const auto valueOf = [&](const std::string& key) {
    const auto found = gguf.metadata.find(key);
    return found == gguf.metadata.end() ? std::string() : found->second;
  };
  const LayerRole role = specOf(gguf).of(tensor).place.role;
  const std::string name = valueOf("general.architecture");
  if ((name != "llama" && name != "granite" && name != "smollm3") ||
      (role != LayerRole::Query && role != LayerRole::Key)) {
    return 0;
  }
  std::string text = role == LayerRole::Key ? valueOf(name + ".attention.head_count_kv") : "";
  if (text.empty()) text = valueOf(name + ".attention.head_count");
  return parseNumber<std::int64_t>(text).value_or(0);
}

/// For what the gguf target does not arrange: a source that it refuses, or a GGUF as the original.
void turnRotaryRows(Pairing& pairing, const Catalogue& gguf, bool toGguf) {
  for (StoredTensor& tensor : pairing.originals.tensors) {
    const TensorInfo& info = tensor.info;
    const std::int64_t heads = rotaryHeadsOf(gguf, info.name);
    if (heads <= 0 || !holdsWeights(info) || info.shape.empty() || info.elements() == 0 ||
        heads > info.shape[0] || info.shape[0] % (2 * heads) != 0) {
      continue;
    }
    reorderRotaryRows(tensor, heads, toGguf ? RotaryOrder::Neighbours : RotaryOrder::Halves);
  }
}

/// Where only the other file holds the head that is tied to the embedding, that is its original.
void pairTiedHead(Pairing& pairing, const Model& original, const Model& other,
                  std::vector<StoredTensor>& theirs, std::vector<bool>& paired) {
  const std::optional<std::size_t> head = other.find(specOf(other.catalogue()).head());
  const ModelSpec& spec = specOf(original.catalogue());
  std::vector<StoredTensor>& ours = pairing.originals.tensors;
  const auto nameOf = [](const StoredTensor& tensor) { return std::string_view(tensor.info.name); };
  const auto embedding = std::ranges::find(ours, spec.head(), nameOf);
  if (!head || paired[*head] || embedding == ours.end() || original.find(theirs[*head].info.name) ||
      spec.of(spec.head()).place.role != LayerRole::Embedding ||
      !obstacleBetween(embedding->info, theirs[*head].info).empty()) {
    return;
  }
  StoredTensor copy = *embedding;
  copy.info.name = theirs[*head].info.name;
  copy.info.exportName.clear();
  const auto place = std::ranges::lower_bound(ours, nameOf(copy), naturalLess, nameOf);
  pairing.others.insert(pairing.others.begin() + (place - ours.begin()), std::move(theirs[*head]));
  ours.insert(place, std::move(copy));
  paired[*head] = true;
}

/// Whether making a tensor from floats of `originalWidth` bytes may have rounded its weights.
bool mayBeRounded(const TensorInfo& tensor, int originalWidth) {
  if (tensor.packed || tensor.dequantized || tensor.bareCodes != BareCodes::No ||
      tensor.type == DataType::Other) {
    return true;
  }
  if (!reasonToKeepByDefault(tensor).empty()) return false;
  if (isFloating(tensor.type)) return bytesOf(tensor.type) < originalWidth;
  return tensor.type != DataType::I64 && tensor.type != DataType::Bool;
}

Remainder remainderOf(const Model& original, const Model& other, const std::vector<bool>& paired,
                      std::span<const Unmatched> unmatched) {
  int width = 0;
  for (const TensorInfo& info : original.tensors()) {
    if (isFloating(info.type) && info.shape.size() > 1) width = std::max(width, bytesOf(info.type));
  }
  Remainder remainder;
  bool countable = true;
  for (std::size_t i = 0; i < paired.size(); ++i) {
    if (paired[i]) continue;
    const TensorInfo& info = other.tensors()[i];
    remainder.bytes += info.storedBytes;
    countable &= info.bareCodes != BareCodes::Packed;
    if (reasonToKeepByDefault(info) == "scale of another tensor") continue;
    remainder.weights += info.elements();
    if (mayBeRounded(info, width)) ++remainder.weightTensors;
  }
  if (countable) return remainder;
  // Packed codes stand for the weights that the original has to itself.
  remainder.weights = 0;
  for (const Unmatched& tensor : unmatched) {
    if (tensor.inOriginal) remainder.weights += TensorInfo{.shape = tensor.shape}.elements();
  }
  return remainder;
}

/// The original as a GGUF holds it, or as it is if we could not write one.
std::shared_ptr<const Model> arrangedForGguf(const std::shared_ptr<const Model>& original,
                                             Task& task) {
  try {
    return gguf::withValuesAsWritten(prepare(withContext(original), {.target = "gguf"}, task));
  } catch (const FileError&) {
    return original;  // A tokenizer or a config that we cannot write is no reason not to compare.
  }
}

}  // namespace

Pairing pairTensors(const std::shared_ptr<const Model>& original,
                    const std::shared_ptr<const Model>& other, Task& task) {
  const bool toGguf = hasGgufNames(*other) && !hasGgufNames(*original);
  const bool fromGguf = hasGgufNames(*original) && !hasGgufNames(*other);
  const auto arranged = toGguf ? arrangedForGguf(original, task) : original;

  Pairing pairing{contentsOf(arranged)};
  std::vector<StoredTensor> ours = std::exchange(pairing.originals.tensors, {});
  std::vector<StoredTensor> theirs = contentsOf(other).tensors;
  std::vector<bool> named(theirs.size());
  std::vector<bool> paired(theirs.size());
  const std::vector<std::optional<std::size_t>> matches = matchNames(*arranged, *other);
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (matches[i]) turnLike(theirs[*matches[i]].info, ours[i]);
    const TensorInfo& info = ours[i].info;
    const std::optional<std::size_t> opened = original->find(info.name);
    std::string obstacle =
        matches[i] ? obstacleBetween(info, theirs[*matches[i]].info) : kNotInOther;
    if (matches[i]) named[*matches[i]] = true;
    if (!obstacle.empty()) {
      if (opened) pairing.unmatched.push_back({info.name, true, info.shape, std::move(obstacle)});
      continue;
    }
    paired[*matches[i]] = true;
    pairing.originals.tensors.push_back(std::move(ours[i]));
    pairing.others.push_back(std::move(theirs[*matches[i]]));
  }
  for (const TensorInfo& info : original->tensors()) {
    if (arranged->find(info.name)) continue;
    pairing.unmatched.push_back({info.name, true, info.shape, "a GGUF needs no such tensor"});
  }
  pairTiedHead(pairing, *original, *other, theirs, paired);
  for (std::size_t i = 0; i < named.size(); ++i) {
    const TensorInfo& info = other->tensors()[i];
    if (named[i] || paired[i]) continue;
    pairing.unmatched.push_back(
        {info.name, false, info.shape, info.note.empty() ? "not in the original" : info.note});
  }
  pairing.remainder = remainderOf(*original, *other, paired, pairing.unmatched);

  if (arranged == original && (toGguf || fromGguf)) {
    turnRotaryRows(pairing, (toGguf ? other : original)->catalogue(), toGguf);
    pairing.notices.emplace_back(
        "the tensors are matched by llama.cpp's usual names; where its converter changes values, "
        "as in Gemma's norms, that shows as error");
  }
  turnTransposed(pairing, task);
  return pairing;
}

}  // namespace quantscope
