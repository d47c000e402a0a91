#include "engine/targets/gguf/arrangement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/errors.h"
#include "engine/model/load_weights.h"
#include "engine/targets/gguf/file_layout.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/gguf/tensor_rules.h"
#include "engine/text.h"
#include "kernels/schemes/traits.h"

namespace quantscope::gguf {
namespace {

constexpr std::int64_t kQuantizationVersion = 2;

/// The label of the type that holds the most weights.
std::uint32_t commonestFileType(std::span<const Stored> all) {
  std::map<std::uint32_t, std::int64_t> weights{{0, 0}};
  for (const Stored& stored : all) {
    const GgufType* type = ggufTypeNumbered(stored.type);
    if (type && type->fileType) weights[*type->fileType] += stored.elements;
  }
  return std::ranges::max_element(weights, {}, [](const auto& pair) { return pair.second; })->first;
}

void describeQuantization(const PreparedModel& model, std::uint32_t fileType, Metadata& metadata) {
  metadata.setCount("general.quantization_version", kQuantizationVersion);
  metadata.setCount("general.file_type", fileType);
  metadata.eraseStartingWith("quantize.imatrix.");
  const Preparation& files = model.preparation;
  const std::filesystem::path& imatrix = files.imatrix.empty() ? files.calibration : files.imatrix;
  if (imatrix.empty()) return;
  metadata.setText("quantize.imatrix.file", imatrix.filename().string());
  metadata.setCount(
      "quantize.imatrix.entries_count",
      std::ranges::count_if(model.calibrations, [](const auto& one) { return one != nullptr; }));
}

/// A source's base model is not that of its export.
void addProvenance(const Provenance& provenance, Metadata& metadata) {
  if (provenance.contains("general.base_model.count")) {
    metadata.eraseStartingWith("general.base_model.");
  }
  for (const auto& [key, value] : provenance) {
    const auto* count = std::get_if<std::uint32_t>(&value);
    count ? metadata.setCount(key, *count) : metadata.setText(key, std::get<std::string>(value));
  }
}

/// The experts share a scheme, but one whose values the scheme cannot hold is kept all the same.
void requireStackable(const ExportInput& input, std::size_t first, std::size_t expert) {
  const auto typeAt = [&](std::size_t tensor) {
    const OptionalScheme& scheme = input.results[tensor]->assignment.scheme;
    return scheme ? typeOf(*scheme) : nullptr;
  };
  if (typeAt(first) == typeAt(expert)) return;
  const std::vector<TensorInfo>& tensors = input.model->tensors();
  throw FileError(input.subject,
                  fmt::format("a GGUF stacks {} with {}, but they got different types; give the "
                              "experts of that layer a scheme that all can have",
                              inQuotes(tensors[expert].name), inQuotes(tensors[first].name)));
}

class GgufArrangement : public Arrangement {
 public:
  explicit GgufArrangement(Outline outline) : outline_(std::move(outline)) {
    for (const Outline::Record& record : outline_.records) {
      if (!record.cuts.empty()) cuts_.emplace(record.tensor, record.cuts);
    }
  }

  std::span<const Cut> cutsOf(const TensorInfo& tensor) const {
    const auto found = cuts_.find(tensor.name);
    return found == cuts_.end() ? std::span<const Cut>() : found->second;
  }

  Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (const std::string_view reason = reasonToLeaveAlone(tensor, outline_.architecture);
        !reason.empty()) {
      return keptAssignment(tensor, std::string(reason));
    }
    Assignment assignment = assignScheme(tensor, wanted);
    // What stands in for a scheme that searches must search too, or it would ignore an imatrix.
    if (assignment.fallbackFrom && searches(wanted) && !searches(*assignment.scheme)) {
      assignment.scheme->set(Flag::Search, true);
      assignment.scheme = nearestScheme(*assignment.scheme);
    }
    if (tensor.packed && assignment.scheme &&
        tensor.packed->scheme.type == assignment.scheme->type && !assignment.fallbackFrom) {
      return keptAssignment(tensor, "already " + tensor.packed->scheme.type->name);
    }
    return assignment;
  }

  std::string extension() const override { return ".gguf"; }

  /// A path that ends in a slash asks for a folder of shards.
  bool isFolderAt(const std::filesystem::path& destination) const override {
    return !destination.empty() && !destination.has_filename();
  }

  /// max(γ² + β², their median) for each of the head's inputs, from the final norm's gains and
  /// biases. A few can be hundreds of times the rest, and their errors go straight into the logits.
  /// Empty for any other tensor.
  std::vector<float> presumedImportance(const PreparedModel& model,
                                        std::size_t tensor) const override {
    const TensorInfo& info = model.tensors()[tensor];
    if (info.shape.empty() || headOf(model) != tensor) return {};
    std::vector<float> squares = vectorNamed(model, "output_norm.weight", info.shape.back());
    if (squares.empty()) return {};
    std::vector<float> biases = vectorNamed(model, "output_norm.bias", info.shape.back());
    biases.resize(squares.size());
    for (std::size_t i = 0; i < squares.size(); ++i) {
      squares[i] = squares[i] * squares[i] + biases[i] * biases[i];
      if (!std::isfinite(squares[i])) return {};
    }
    // A small gain often tames a channel that is huge, so it is no sign of a small input.
    std::vector<float> sorted = squares;
    const auto median = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, median);
    for (float& square : squares) square = std::max(square, *median);
    return squares;
  }

  std::int64_t mostOverhead(const PreparedModel& model) const override {
    Metadata metadata = outline_.metadata;
    const std::vector<Stored> kept = keptTensors(model);
    const std::int64_t untouched = mostOverheadOf(kept, metadata, outline_.alignment);
    describeQuantization(model, 0, metadata);
    return std::max(untouched, mostOverheadOf(kept, metadata, outline_.alignment));
  }

  ExportLayout layOut(const ExportInput& input, Task& /*task*/) const override {
    std::vector<Stored> all = keptTensors(*input.model);
    bool changed = !outline_.describesKept;
    for (Stored& stored : all) {
      const Assignment& assignment = input.results[stored.tensors[0]]->assignment;
      for (const std::size_t tensor : stored.tensors) {
        requireStackable(input, stored.tensors[0], tensor);
        stored.bytes += input.results[tensor]->assignment.bytes;
      }
      if (assignment.scheme) stored.type = typeOf(*assignment.scheme)->id;
      changed |= assignment.scheme.has_value();
    }
    Metadata metadata = outline_.metadata;
    if (changed) {
      const auto preset = presetFileType(input);
      describeQuantization(*input.model, preset.value_or(commonestFileType(all)), metadata);
    }
    addProvenance(input.destination.provenance, metadata);
    return isFolderAt(input.destination.path)
               ? layOutShards(input, std::move(all), metadata, outline_.alignment)
               : layOutFile(input, std::move(all), metadata, outline_.alignment);
  }

 private:
  /// They have no bytes yet.
  std::vector<Stored> keptTensors(const Model& model) const {
    std::vector<Stored> all;
    all.reserve(outline_.records.size());
    for (const Outline::Record& record : outline_.records) {
      const std::size_t first = model.find(record.tensor).value();
      const TensorInfo& info = model.tensors()[first];
      Stored stored{{first}, storedName(info), info.shape, record.cuts, record.type};
      if (!record.experts.empty()) {
        stored.shape.insert(stored.shape.begin(), std::ssize(record.experts));
        stored.tensors.clear();
        for (const std::string& name : record.experts) {
          stored.tensors.push_back(model.find(name).value());
        }
      }
      stored.elements = info.elements() * std::ssize(stored.tensors);
      all.push_back(std::move(stored));
    }
    return all;
  }

  /// As the file holds it. Empty unless there is such a vector of `length` numbers.
  std::vector<float> vectorNamed(const PreparedModel& model, std::string_view name,
                                 std::int64_t length) const {
    const auto info = std::ranges::find(model.tensors(), name, storedName);
    if (info == model.tensors().end() || !isFloating(info->type) || info->elements() != length)
      return {};
    std::vector<float> values = floatsOf(model, info - model.tensors().begin(), {0, length});
    for (const Cut& cut : cutsOf(*info)) {
      if (cut.change) std::ranges::transform(values, values.begin(), cut.change);
    }
    return values;
  }

  Outline outline_;
  std::map<std::string_view, std::span<const Cut>> cuts_;  ///< By tensor, within `outline_`.
};

}  // namespace

std::shared_ptr<const Arrangement> makeArrangement(Outline outline) {
  return std::make_shared<GgufArrangement>(std::move(outline));
}

std::shared_ptr<const Model> withValuesAsWritten(const ModelPointer& prepared) {
  const auto& arrangement = dynamic_cast<const GgufArrangement&>(*arrangementOf(*prepared));
  Contents contents = contentsOf(prepared);
  bool changed = false;
  for (StoredTensor& tensor : contents.tensors) {
    if (const std::span<const Cut> cuts = arrangement.cutsOf(tensor.info); cuts.size() == 1) {
      applyCut(cuts[0], tensor);
      changed = true;
    }
  }
  return changed ? makeModel(prepared->catalogue(), std::move(contents)) : prepared;
}

}  // namespace quantscope::gguf
