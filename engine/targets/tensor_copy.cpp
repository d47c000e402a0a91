#include "engine/targets/tensor_copy.h"

#include <algorithm>
#include <vector>

namespace quantscope {

void copyValues(const Model& model, std::size_t tensor, OutputFile& file, std::int64_t offset,
                Task& task) {
  constexpr std::int64_t kPieceBytes = std::int64_t{1} << 20;
  const std::int64_t size = model.tensors()[tensor].readableBytes();
  std::vector<std::byte> piece;
  for (std::int64_t done = 0; done < size; done += kPieceBytes) {
    piece.resize(static_cast<std::size_t>(std::min(kPieceBytes, size - done)));
    model.read(tensor, done, piece);
    file.write(offset + done, piece);
    task.advance(std::ssize(piece));
  }
}

void writeTensor(Quantizer& quantizer, const ModelPointer& model, const TensorResult& result,
                 OutputFile& file, std::span<const std::int64_t> offsets, Task& task) {
  if (!result.assignment.scheme && !model->tensors()[result.tensor].packed) {
    return copyValues(*model, result.tensor, file, offsets[0], task);
  }
  quantizer.readPacked(model, result, task,
                       [&](int plane, std::int64_t offset, std::span<const std::byte> bytes) {
                         file.write(offsets[plane] + offset, bytes);
                       });
}

}  // namespace quantscope
