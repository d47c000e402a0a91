#include "engine/targets/onnx/model_copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "engine/io/memory_source.h"
#include "engine/readers/onnx/onnx_fields.h"
#include "engine/readers/onnx/wire_reader.h"
#include "engine/targets/plain_values.h"
#include "engine/text.h"
#include "engine/writers/output.h"

namespace quantscope::onnx {
namespace {

constexpr const char* kModelName = "model.onnx";
constexpr const char* kDataName = "model.onnx_data";

/// Protocol Buffers parses no more, less the few bytes that its parser reads ahead.
constexpr std::int64_t kLargestMessage = std::numeric_limits<std::int32_t>::max() - 64;

/// Runtimes map external data, and then read it with vector loads.
constexpr std::int64_t kDataAlignment = 64;

constexpr std::int64_t kTensorAttribute = 4;

WireMessage property(std::string_view key, std::string_view value) {
  return WireMessage().text(1, key).text(2, value);
}

/// Writes all but the gaps, and gives their offsets by their numbers.
std::map<std::size_t, std::int64_t> writeAroundGaps(const WireMessage& content, OutputFile& file,
                                                    std::int64_t& keptBytes, Task& task) {
  std::map<std::size_t, std::int64_t> gaps;
  file.reserve(content.size());
  std::int64_t offset = 0;
  const ByteSink write = [&](std::span<const std::byte> bytes) {
    file.write(offset, bytes);
    offset += std::ssize(bytes);
    const std::int64_t counted = std::min<std::int64_t>(keptBytes, std::ssize(bytes));
    keptBytes -= counted;
    task.advance(counted);
  };
  for (const WireMessage::Piece& piece : content.pieces()) {
    if (!piece.literal.empty()) write(std::as_bytes(std::span(piece.literal)));
    if (piece.gap) {
      gaps[*piece.gap] = std::exchange(offset, offset + piece.rest.size);
    } else {
      streamBytes(piece.rest, task, write);
    }
  }
  return gaps;
}

}  // namespace

Source::Source(const Catalogue& model)
    : outline_(outlineOnnx(std::make_shared<const InputFile>(model.files.front()))) {
  for (const StoredTensor& tensor : outline_.contents.tensors)
    indices_.emplace(tensor.info.name, indices_.size());
  if (outline_.hasExternalAttributes) {
    throw FileError(model.files.front(),
                    "has attributes in external data; save it again without convert_attribute");
  }
}

const OnnxPlace* Source::placeOf(const TensorInfo& tensor) const {
  const auto found = indices_.find(tensor.name);
  if (found == indices_.end()) return nullptr;
  const TensorInfo& stored = outline_.contents.tensors[found->second].info;
  const bool isSame = stored.type == tensor.type && stored.shape == tensor.sourceShape();
  return isSame ? &outline_.places[found->second] : nullptr;
}

WireMessage ModelCopy::dataFields(const WireMessage& bytes, bool isExternal) {
  if (!isExternal || !isFolder_ || bytes.size() == 0) return WireMessage().message(kRawData, bytes);
  const std::int64_t offset = roundUp(external_.size(), kDataAlignment);
  external_.copy(inMemory(std::string(offset - external_.size(), '\0'))).append(bytes);
  return WireMessage()
      .message(kExternalData, property("location", kDataName))
      .message(kExternalData, property("offset", std::to_string(offset)))
      .message(kExternalData, property("length", std::to_string(bytes.size())))
      .number(kDataLocation, kLocationExternal);
}

WireMessage ModelCopy::dataOf(const TensorResult& result, std::int64_t bytes, Derivation derive) {
  arrays_[result.tensor].push_back({std::move(derive), gaps_});
  return dataFields(WireMessage().gap(gaps_++, bytes),
                    source_.placeOf(input_.model->tensors()[result.tensor])->isExternal);
}

void ModelCopy::changeData(const OnnxPlace& place, const WireMessage& data) {
  constexpr std::uint32_t kDataFields[] = {kFloatData,  kInt32Data,  kInt64Data,    kRawData,
                                           kDoubleData, kUint64Data, kExternalData, kDataLocation};
  const auto& file = source_.outline().file;
  ByteReader bytes(file);
  WireMessage tensor;
  std::int64_t start = place.message.begin;
  for (WireReader fields(bytes, place.message); fields.next(); start = fields.value().end) {
    if (std::ranges::count(kDataFields, fields.field()) == 0)
      tensor.copy({file, start, fields.value().end - start});
  }
  edits_.change(place.message, tensor.append(data));
}

void ModelCopy::decode(const TensorResult& result) {
  const TensorInfo& tensor = input_.model->tensors()[result.tensor];
  const OnnxPlace* place = source_.placeOf(tensor);
  if (!place) {
    throw FileError(input_.subject,
                    fmt::format("cannot hold other values for {}, which is already quantized in "
                                "the graph; open the unquantized model",
                                inQuotes(tensor.name)));
  }
  const WireMessage data = dataOf(result, tensor.readableBytes(), nullptr);
  if (!place->isAttribute) return changeData(*place, data);
  edits_.change(place->message,
                WireMessage()
                    .text(kAttributeName, "value")
                    .message(kTensor, tensorHeader(ElementType::F32, tensor.shape).append(data))
                    .number(kAttributeType, kTensorAttribute));
}

ExportLayout ModelCopy::layOut(const WireMessage& tail) && {
  const OnnxOutline& outline = source_.outline();
  std::set<const OnnxPlace*> changed;
  std::int64_t keptBytes = 0;
  for (const ResultPointer& result : input_.results) {
    const TensorInfo& tensor = input_.model->tensors()[result->tensor];
    if (arrays_.contains(result->tensor)) {
      changed.insert(source_.placeOf(tensor));
    } else {
      keptBytes += tensor.readableBytes();
    }
  }
  for (std::size_t i = 0; i < outline.places.size(); ++i) {
    const OnnxPlace& place = outline.places[i];
    if (!place.isExternal || changed.contains(&place)) continue;
    changeData(place, dataFields(WireMessage().copy(outline.contents.tensors[i].values), true));
  }

  std::vector<std::pair<std::string, WireMessage>> files;
  files.emplace_back(isFolder_ ? kModelName : "", edits_.appliedTo(outline.file).append(tail));
  if (const std::int64_t size = files.front().second.size(); size > kLargestMessage) {
    throw FileError(
        input_.subject,
        fmt::format("would be one file of {}, and ONNX allows 2 GiB; the format onnx can "
                    "write more as a folder, whose name ends in a slash",
                    formatBytes(size)));
  }
  if (external_.size() > 0) files.emplace_back(kDataName, std::move(external_));

  ExportLayout layout;
  for (const auto& [name, content] : files) layout.files.push_back({name, content.size()});
  layout.write = [&input = input_, files = std::move(files), arrays = std::move(arrays_),
                  keptBytes](Quantizer& quantizer, Output& output, Task& task) {
    std::int64_t uncounted = keptBytes;
    for (const auto& [name, content] : files) {
      OutputFile& file = output.file(name);
      const auto gaps = writeAroundGaps(content, file, uncounted, task);
      for (const auto& [tensor, own] : arrays) {
        const TensorResult& result = *input.results[tensor];
        if (!gaps.contains(own.front().gap)) continue;  // All its arrays are in the other file.
        if (!own.front().derive) {
          streamDecoded(quantizer, input.model, result, task,
                        file.writerAt(gaps.at(own.front().gap)));
          continue;
        }
        const std::vector<Extent> planes = planesInMemory(quantizer, input.model, result, task);
        for (const Array& array : own)
          streamBytes(array.derive(planes), task, file.writerAt(gaps.at(array.gap)));
      }
    }
    task.advance(uncounted);
  };
  return layout;
}

WireMessage tensorHeader(ElementType type, std::span<const std::int64_t> shape) {
  WireMessage tensor;
  for (const std::int64_t length : shape) tensor.number(kDims, length);
  return tensor.number(kDataType, static_cast<std::int64_t>(type));
}

ExportLayout layOutSimulated(const Source& source, const ExportInput& input) {
  ModelCopy copy(source, input, false);
  for (const ResultPointer& result : input.results) {
    if (result->assignment.scheme) copy.decode(*result);
  }
  return std::move(copy).layOut();
}

}  // namespace quantscope::onnx
