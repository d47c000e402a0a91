#include "engine/targets/plain_values.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "engine/io/memory_source.h"
#include "engine/model/float_conversion.h"
#include "engine/model/stored_values.h"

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

bool decodeQuantized(DataType type, Contents& contents) {
  std::set<std::string> obsolete;
  for (StoredTensor& tensor : contents.tensors) {
    TensorInfo& info = tensor.info;
    if (!info.packed && !info.dequantized) continue;
    convertTo(type, tensor);
    if (std::exchange(info.rearranged, {}) == "transposed") transpose(tensor);
    const std::string module = info.name.substr(0, info.name.rfind('.') + 1);
    obsolete.insert({info.name + "_scale", info.name + "_scale_inv"});
    for (const char* part :
         {"scale_weight", "input_scale", "input_zero_point", "input_global_scale"}) {
      obsolete.insert(module + part);
    }
  }
  std::erase_if(contents.tensors,
                [&](const StoredTensor& tensor) { return obsolete.contains(tensor.info.name); });
  return !obsolete.empty();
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
