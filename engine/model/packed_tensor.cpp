#include "engine/model/packed_tensor.h"

#include <algorithm>
#include <utility>

#include "kernels/device.h"

namespace quantscope {
namespace {

constexpr std::int64_t kValueBytes = sizeof(float);

/// Small enough for the decoded values to stay in the cache until they are copied out.
constexpr std::int64_t kChunkWeights = std::int64_t{1} << 17;

/// Reading stays on the caller's thread, as with any other source.
Backend& decoder() {
  static const std::unique_ptr<Device> backend = makeCpuDevice(1);
  return *backend;
}

class DecodedValues : public ByteSource {
 public:
  DecodedValues(const Scheme& scheme, Matrix matrix, std::vector<Extent> planes)
      : scheme_(scheme), matrix_(matrix), planes_(std::move(planes)) {}

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    const Layout layout(scheme_, matrix_);
    const Range wanted{offset, offset + std::ssize(out)};
    const Range weights{wanted.begin / kValueBytes, ceilDiv(wanted.end, kValueBytes)};
    std::vector<std::vector<std::byte>> packed;
    std::vector<float> values;
    for (const Chunk& chunk : layout.chunks(weights, kChunkWeights)) {
      values.resize(static_cast<std::size_t>(chunk.matrix.size()));
      const DecodeJob job{scheme_, chunk, readChunk(layout, planes_, chunk, packed), values.data()};
      decoder().decode({&job, 1});

      const Range held{chunk.firstWeight * kValueBytes, chunk.weights().end * kValueBytes};
      const Range shared{std::max(held.begin, wanted.begin), std::min(held.end, wanted.end)};
      if (shared.empty()) continue;
      std::copy_n(std::as_bytes(std::span(values)).begin() + (shared.begin - held.begin),
                  shared.size(), out.begin() + (shared.begin - wanted.begin));
    }
  }

 private:
  Scheme scheme_;
  Matrix matrix_;
  std::vector<Extent> planes_;
};

}  // namespace

std::vector<const std::byte*> readChunk(const Layout& layout, std::span<const Extent> planes,
                                        const Chunk& chunk,
                                        std::vector<std::vector<std::byte>>& bytes) {
  bytes.resize(planes.size());
  std::vector<const std::byte*> starts;
  starts.reserve(planes.size());
  for (int plane = 0; plane < std::ssize(planes); ++plane) {
    bytes[plane].resize(layout.bytesOf(plane, chunk));
    std::span rest(bytes[plane]);
    for (const Range piece : layout.piecesOf(plane, chunk)) {
      planes[plane].read(piece.begin, rest.first(piece.size()));
      rest = rest.subspan(piece.size());
    }
    starts.push_back(bytes[plane].data());
  }
  return starts;
}

StoredTensor makePackedTensor(TensorInfo info, std::vector<Extent> planes) {
  info.storedBytes = 0;
  for (const Extent& plane : planes) info.storedBytes += plane.size;
  Extent values{std::make_shared<DecodedValues>(info.packed->scheme, info.packed->matrix, planes),
                0, info.readableBytes()};
  return {std::move(info), std::move(values), std::move(planes)};
}

}  // namespace quantscope
