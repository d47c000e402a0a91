#include "engine/targets/plain_values.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/io/memory_source.h"
#include "engine/io/views.h"
#include "engine/model/float_conversion.h"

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
  tensor.planes.clear();
  if (info.dequantized) return;  // Its name and size still tell how the source holds it.
  info.typeName = toString(type);
  info.storedBytes = info.readableBytes();
}

void transpose(StoredTensor& matrix) {
  std::vector<std::int64_t>& shape = matrix.info.shape;
  std::swap(shape[0], shape[1]);
  matrix.values =
      rowMajor(matrix.values, {bytesOf(matrix.info.type), 0, shape, columnMajorStrides(shape)})
          .value();
}

void streamDecoded(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                   const TensorResult& result, Task& task, const ByteSink& sink) {
  const TensorInfo& tensor = model->tensors()[result.tensor];
  std::vector<std::byte> rounded;
  quantizer.reconstruct(model, result, {0, tensor.elements()}, task,
                        [&](Range, std::span<const float>, std::span<const float> decoded) {
                          if (tensor.type == DataType::F32) return sink(std::as_bytes(decoded));
                          rounded.resize(decoded.size() * bytesOf(tensor.type));
                          convertFloats(DataType::F32, std::as_bytes(decoded), tensor.type,
                                        rounded.data());
                          sink(rounded);
                        });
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
