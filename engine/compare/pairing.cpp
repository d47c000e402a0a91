#include "engine/compare/pairing.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "engine/architecture/place.h"
#include "engine/compare/name_matching.h"
#include "engine/model/stored_values.h"
#include "engine/prepare.h"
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
  tensor.info.rearranged = tensor.info.rearranged == "transposed" ? "" : "transposed";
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
  const LayerRole role = placeOf(tensor).role;
  if (valueOf("general.architecture") != "llama" ||
      (role != LayerRole::Query && role != LayerRole::Key)) {
    return 0;
  }
  std::string text = role == LayerRole::Key ? valueOf("llama.attention.head_count_kv") : "";
  if (text.empty()) text = valueOf("llama.attention.head_count");
  std::int64_t heads = 0;
  std::from_chars(text.data(), text.data() + text.size(), heads);
  return heads;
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

/// The original as a GGUF holds it, or as it is if we could not write one.
std::shared_ptr<const Model> arrangedForGguf(const std::shared_ptr<const Model>& original,
                                             Task& task) {
  try {
    return prepare(original, {.target = "gguf"}, task);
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
  const std::vector<std::optional<std::size_t>> matches = matchNames(*arranged, *other);
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const TensorInfo& info = ours[i].info;
    const std::optional<std::size_t> opened = original->find(info.name);
    std::string obstacle =
        matches[i] ? obstacleBetween(info, theirs[*matches[i]].info) : kNotInOther;
    if (matches[i]) named[*matches[i]] = true;
    if (!obstacle.empty()) {
      if (opened) pairing.unmatched.push_back({info.name, true, info.shape, std::move(obstacle)});
      continue;
    }
    pairing.originalBytes += opened ? original->tensors()[*opened].storedBytes : 0;
    pairing.originals.tensors.push_back(std::move(ours[i]));
    pairing.others.push_back(std::move(theirs[*matches[i]]));
  }
  for (const TensorInfo& info : original->tensors()) {
    if (arranged->find(info.name)) continue;
    pairing.unmatched.push_back({info.name, true, info.shape, "a GGUF needs no such tensor"});
  }
  for (std::size_t i = 0; i < named.size(); ++i) {
    const TensorInfo& info = other->tensors()[i];
    if (!named[i])
      pairing.unmatched.push_back({info.name, false, info.shape, "not in the original"});
  }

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
