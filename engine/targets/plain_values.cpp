#include "engine/targets/plain_values.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "engine/io/memory_source.h"
#include "engine/model/float_conversion.h"
#include "engine/model/stored_values.h"
#include "engine/readers/quantized/bare_codes.h"

namespace quantscope {
namespace {

template <typename Element>
Extent converted(const StoredTensor& tensor, DataType to) {
  const auto fill = [values = tensor.values, from = tensor.info.type, to](std::int64_t first,
                                                                          std::span<Element> out) {
    const auto stored =
        elementsOf<std::byte>(values, first * bytesOf(from), std::ssize(out) * bytesOf(from));
    convertFloats(from, stored, to, std::as_writable_bytes(out).data());
  };
  return computed<Element>(tensor.info.elements(), fill);
}

}  // namespace

void convertTo(DataType type, StoredTensor& tensor) {
  TensorInfo& info = tensor.info;
  if (info.type != type) {
    tensor.values = type == DataType::F32 ? converted<float>(tensor, type)
                                          : converted<std::uint16_t>(tensor, type);
  }
  info.type = type;
  info.dequantized |= info.packed.has_value();
  info.packed.reset();
  info.actOrder.reset();
  tensor.planes.clear();
  if (info.dequantized) return;  // Its name and size still tell how the source holds it.
  info.typeName = toString(type);
  info.storedBytes = info.readableBytes();
}

bool decodeQuantized(DataType type, Contents& contents) {
  std::set<std::string> obsolete;
  for (StoredTensor& tensor : contents.tensors) {
    TensorInfo& info = tensor.info;
    if (!info.packed && !info.dequantized) continue;
    for (std::string& scale : spentScalesOf(info)) obsolete.insert(std::move(scale));
    convertTo(type, tensor);
    setTurned(tensor, false);
  }
  std::erase_if(contents.tensors,
                [&](const StoredTensor& tensor) { return obsolete.contains(tensor.info.name); });
  return !obsolete.empty();
}

void streamDecoded(Quantizer& quantizer, const ModelPointer& model, const TensorResult& result,
                   Task& task, const ByteSink& sink) {
  const TensorInfo& tensor = model->tensors()[result.tensor];
  std::vector<std::byte> rounded;
  const auto stream = [&](Range weights, const ByteSink& to) {
    quantizer.reconstruct(model, result, weights, task,
                          [&](Range, std::span<const float>, std::span<const float> decoded) {
                            if (tensor.type == DataType::F32) return to(std::as_bytes(decoded));
                            rounded.resize(decoded.size() * bytesOf(tensor.type));
                            convertFloats(DataType::F32, std::as_bytes(decoded), tensor.type,
                                          rounded.data());
                            to(rounded);
                          });
  };
  if (!tensor.turned) return stream({0, tensor.elements()}, sink);

  // A source's row has a weight of every turned row, so one matrix of a stack is held at a time.
  TensorInfo matrix = tensor;
  const std::int64_t count = tensor.turn->axes[0] == 0 ? tensor.turn->sourceShape[0] : 1;
  matrix.turn->sourceShape[0] /= count;
  const std::int64_t size = tensor.elements() / count;
  for (std::int64_t first = 0; first < tensor.elements(); first += size) {
    std::vector<std::byte> values;
    values.reserve(size * bytesOf(tensor.type));
    stream({first, first + size}, [&](std::span<const std::byte> bytes) {
      values.insert(values.end(), bytes.begin(), bytes.end());
    });
    streamBytes(inSourceOrder(matrix, inMemory(std::move(values))), task, sink);
  }
}

std::vector<Extent> planesInMemory(Quantizer& quantizer, const ModelPointer& model,
                                   const TensorResult& result, Task& task) {
  const Layout layout(result.fit->scheme, result.fit->matrix);
  std::vector<std::vector<std::byte>> planes;
  for (const Plane& plane : layout.planes()) planes.emplace_back(plane.bytes);
  quantizer.readPacked(model, result, task, [&](int plane, std::int64_t offset, auto bytes) {
    std::ranges::copy(bytes, planes[plane].begin() + offset);
  });
  std::vector<Extent> extents;
  extents.reserve(planes.size());
  for (std::vector<std::byte>& plane : planes) extents.push_back(inMemory(std::move(plane)));
  return extents;
}

void streamBytes(const Extent& bytes, Task& task, const ByteSink& sink) {
  constexpr std::int64_t kPieceBytes = std::int64_t{1} << 20;
  std::vector<std::byte> piece;
  for (std::int64_t offset = 0; offset < bytes.size; offset += kPieceBytes) {
    piece.resize(static_cast<std::size_t>(std::min(kPieceBytes, bytes.size - offset)));
    bytes.read(offset, piece);
    sink(piece);
    task.advance(0);
  }
}

}  // namespace quantscope
