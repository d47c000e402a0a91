#include "engine/targets/gguf/arrangement.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/model/load_weights.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/gguf/tensor_rules.h"
#include "engine/targets/tensor_copy.h"
#include "engine/writers/frame.h"
#include "engine/writers/output.h"
#include "kernels/schemes/traits.h"

namespace quantscope::gguf {
namespace {

constexpr std::uint32_t kVersion = 3;
constexpr std::int64_t kQuantizationVersion = 2;

/// A tensor as the file will hold it.
struct Entry {
  std::size_t tensor = 0;
  std::uint32_t type = 0;
  std::int64_t offset = 0;  ///< From the start of the data.
};

/// The label of the type that holds the most weights.
std::uint32_t commonestFileType(const Model& model, std::span<const Entry> entries) {
  std::map<std::uint32_t, std::int64_t> weights{{0, 0}};
  for (const Entry& entry : entries) {
    const GgufType* type = ggufTypeNumbered(entry.type);
    if (type && type->fileType)
      weights[*type->fileType] += model.tensors()[entry.tensor].elements();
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

std::string headerOf(const Model& model, const Metadata& metadata, std::span<const Entry> entries) {
  std::string bytes = "GGUF";
  appendNumber(bytes, kVersion);
  appendNumber<std::uint64_t>(bytes, entries.size());
  appendNumber<std::uint64_t>(bytes, metadata.size());
  metadata.appendTo(bytes);
  for (const Entry& entry : entries) {
    const TensorInfo& tensor = model.tensors()[entry.tensor];
    appendString(bytes, storedName(tensor));
    appendNumber(bytes, static_cast<std::uint32_t>(tensor.shape.size()));
    for (std::size_t axis = tensor.shape.size(); axis-- > 0;)
      appendNumber(bytes, tensor.shape[axis]);
    appendNumber(bytes, entry.type);
    appendNumber(bytes, entry.offset);
  }
  return bytes;
}

/// Empty unless there is such a vector of `length` numbers.
std::vector<float> vectorNamed(const PreparedModel& model, std::string_view name,
                               std::int64_t length) {
  const auto info = std::ranges::find(model.tensors(), name, storedName);
  if (info == model.tensors().end() || !isFloating(info->type) || info->elements() != length)
    return {};
  return floatsOf(model, info - model.tensors().begin(), {0, length});
}

class GgufArrangement : public Arrangement {
 public:
  explicit GgufArrangement(Outline outline) : outline_(std::move(outline)) {}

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
    const std::vector<Entry> entries = keptEntries(model);
    const std::int64_t untouched = std::ssize(headerOf(model, metadata, entries));
    describeQuantization(model, 0, metadata);
    const std::int64_t header = std::max(untouched, std::ssize(headerOf(model, metadata, entries)));
    return roundUp(header, outline_.alignment) + std::ssize(entries) * (outline_.alignment - 1);
  }

  ExportLayout layOut(const ExportInput& input, Task& /*task*/) const override {
    const PreparedModel& model = *input.model;
    std::vector<Entry> entries = keptEntries(model);
    std::int64_t dataBytes = 0;
    bool changed = !outline_.describesKept;
    for (Entry& entry : entries) {
      const Assignment& assignment = input.results[entry.tensor]->assignment;
      if (assignment.scheme) entry.type = typeOf(*assignment.scheme)->id;
      changed |= assignment.scheme.has_value();
      entry.offset = dataBytes;
      dataBytes += roundUp(assignment.bytes, outline_.alignment);
    }
    Metadata metadata = outline_.metadata;
    if (changed) {
      const auto preset = presetFileType(input);
      describeQuantization(model, preset.value_or(commonestFileType(model, entries)), metadata);
    }

    Frame frame{.pieces = {{0, headerOf(model, metadata, entries)}}};
    const std::int64_t dataStart = roundUp(std::ssize(frame.pieces[0].bytes), outline_.alignment);
    const std::int64_t fileBytes = frame.fileBytes = dataStart + dataBytes;
    auto write = [&input, dataStart, frame = std::move(frame), entries = std::move(entries)](
                     Quantizer& quantizer, Output& output, Task& task) {
      OutputFile& file = output.file();
      frame.writeTo(file);
      for (const Entry& entry : entries) {
        const std::int64_t offsets[] = {dataStart + entry.offset};
        writeTensor(quantizer, input.model, *input.results[entry.tensor], file, offsets, task);
      }
    };
    return {{{"", fileBytes}}, std::move(write)};
  }

 private:
  std::vector<Entry> keptEntries(const Model& model) const {
    std::vector<Entry> entries;
    entries.reserve(outline_.records.size());
    for (const auto& [name, type] : outline_.records) {
      entries.push_back({model.find(name).value(), type});
    }
    return entries;
  }

  Outline outline_;
};

}  // namespace

std::shared_ptr<const Arrangement> makeArrangement(Outline outline) {
  return std::make_shared<GgufArrangement>(std::move(outline));
}

}  // namespace quantscope::gguf
