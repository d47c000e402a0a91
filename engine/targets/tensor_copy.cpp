#include "engine/targets/tensor_copy.h"

#include <algorithm>
#include <vector>

namespace quantscope {
namespace {

constexpr std::int64_t kPieceBytes = std::int64_t{1} << 20;

template <typename Read>
void copyBytes(std::int64_t size, const Read& read, OutputFile& file, std::int64_t target,
               Task& task) {
  std::vector<std::byte> piece;
  for (std::int64_t offset = 0; offset < size; offset += kPieceBytes) {
    piece.resize(static_cast<std::size_t>(std::min(kPieceBytes, size - offset)));
    read(offset, std::span(piece));
    file.write(target + offset, piece);
    task.advance(std::ssize(piece));
  }
}

}  // namespace

void copyTensor(const Model& model, std::size_t tensor, OutputFile& file,
                std::span<const std::int64_t> offsets, Task& task) {
  const TensorInfo& info = model.tensors()[tensor];
  if (!info.packed) {
    const auto read = [&](auto offset, auto out) { model.read(tensor, offset, out); };
    copyBytes(info.readableBytes(), read, file, offsets[0], task);
    return;
  }
  const Layout layout(info.packed->scheme, info.packed->matrix);
  for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
    const auto read = [&](auto offset, auto out) { model.readPlane(tensor, plane, offset, out); };
    copyBytes(layout.planes()[plane].bytes, read, file, offsets[plane], task);
  }
  // Progress counts decoded bytes. A tiny tensor can be larger packed, which this takes back.
  task.advance(info.readableBytes() - layout.totalBytes());
}

void writeTensor(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                 const TensorResult& result, OutputFile& file,
                 std::span<const std::int64_t> offsets, Task& task) {
  if (!result.assignment.scheme) return copyTensor(*model, result.tensor, file, offsets, task);
  quantizer.encode(model, result, task,
                   [&](int plane, std::int64_t offset, std::span<const std::byte> bytes) {
                     file.write(offsets[plane] + offset, bytes);
                   });
}

}  // namespace quantscope
