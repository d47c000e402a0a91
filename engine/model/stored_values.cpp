#include "engine/model/stored_values.h"

#include <algorithm>
#include <span>

#include "engine/io/memory_source.h"
#include "engine/io/views.h"
#include "engine/model/float_conversion.h"

namespace quantscope {

std::vector<float> floatsOf(const StoredTensor& tensor, Range weights) {
  const DataType type = tensor.info.type;
  if (type == DataType::F32) return elementsOf<float>(tensor.values, weights.begin, weights.size());
  const auto stored = elementsOf<std::byte>(tensor.values, weights.begin * bytesOf(type),
                                            weights.size() * bytesOf(type));
  std::vector<float> values(weights.size());
  convertFloats(type, stored, DataType::F32, std::as_writable_bytes(std::span(values)).data());
  return values;
}

bool haveSameBytes(const Extent& one, const Extent& other, Task& task) {
  constexpr std::int64_t kPieceBytes = std::int64_t{1} << 20;
  if (one.size != other.size) return false;
  for (std::int64_t first = 0; first < one.size; first += kPieceBytes) {
    task.advance(0);
    const std::int64_t size = std::min(kPieceBytes, one.size - first);
    if (elementsOf<char>(one, first, size) != elementsOf<char>(other, first, size)) return false;
  }
  return true;
}

bool haveSameValues(const StoredTensor& one, const StoredTensor& other, Task& task) {
  return one.info.type == other.info.type && one.info.shape == other.info.shape &&
         haveSameBytes(one.values, other.values, task);
}

void reorderRotaryRows(StoredTensor& tensor, std::int64_t heads, RotaryOrder order) {
  const std::int64_t row = tensor.info.elements() / tensor.info.shape[0];
  const std::int64_t half = tensor.info.shape[0] / heads / 2;
  const int size = bytesOf(tensor.info.type);
  const Strided neighbours{size, 0, {heads, half, 2, row}, {2 * half * row, row, half * row, 1}};
  const Strided halves{size, 0, {heads, 2, half, row}, {2 * half * row, row, 2 * row, 1}};
  tensor.values =
      rowMajor(tensor.values, order == RotaryOrder::Halves ? halves : neighbours).value();
  tensor.info.rotaryHeads = order == RotaryOrder::Neighbours ? heads : 0;
  tensor.info.rearranged = "rows permuted";
}

}  // namespace quantscope
