#include "engine/model/packed_tensor.h"

#include <algorithm>
#include <utility>

#include "kernels/backend.h"

namespace quantscope {
namespace {

constexpr std::int64_t kValueBytes = sizeof(float);

/// Small enough for the decoded values to stay in the cache until they are copied out.
constexpr std::int64_t kChunkWeights = std::int64_t{1} << 17;

/// Reading stays on the caller's thread, as with any other source.
Backend& decoder() {
  static const std::unique_ptr<Backend> backend = makeCpuBackend(1);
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
    std::vector<std::vector<std::byte>> packed(planes_.size());
    std::vector<float> values;
    for (const Chunk& chunk : layout.chunks(weights, kChunkWeights)) {
      values.resize(static_cast<std::size_t>(chunk.matrix.size()));
      DecodeJob job{.scheme = scheme_, .chunk = chunk, .values = values.data()};
      for (int plane = 0; plane < std::ssize(planes_); ++plane) {
        gather(layout, plane, chunk, packed[plane]);
        job.planes.push_back(packed[plane].data());
      }
      decoder().decode({&job, 1});

      const Range held{chunk.firstWeight * kValueBytes, chunk.weights().end * kValueBytes};
      const Range shared{std::max(held.begin, wanted.begin), std::min(held.end, wanted.end)};
      if (shared.empty()) continue;
      std::copy_n(std::as_bytes(std::span(values)).begin() + (shared.begin - held.begin),
                  shared.size(), out.begin() + (shared.begin - wanted.begin));
    }
  }

 private:
  void gather(const Layout& layout, int plane, const Chunk& chunk,
              std::vector<std::byte>& bytes) const {
    bytes.resize(static_cast<std::size_t>(layout.bytesOf(plane, chunk)));
    std::span rest(bytes);
    for (const Range piece : layout.piecesOf(plane, chunk)) {
      const auto size = static_cast<std::size_t>(piece.size());
      planes_[plane].read(piece.begin, rest.first(size));
      rest = rest.subspan(size);
    }
  }

  Scheme scheme_;
  Matrix matrix_;
  std::vector<Extent> planes_;
};

}  // namespace

StoredTensor makePackedTensor(TensorInfo info, std::vector<Extent> planes) {
  info.storedBytes = 0;
  for (const Extent& plane : planes) info.storedBytes += plane.size;
  Extent values{std::make_shared<DecodedValues>(info.packed->scheme, info.packed->matrix, planes),
                0, info.readableBytes()};
  return {std::move(info), std::move(values), std::move(planes)};
}

}  // namespace quantscope
