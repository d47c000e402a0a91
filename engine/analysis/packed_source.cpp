#include "engine/analysis/packed_source.h"

#include <algorithm>

#include "engine/analysis/pages.h"
#include "engine/calibration/importance.h"
#include "engine/model/act_order.h"

namespace quantscope {
namespace {

class RecomputedBytes final : public PackedSource {
 public:
  /// Encodes only the blocks that the range touches.
  void readPlane(const Access& access, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override {
    const Range range{offset, offset + std::ssize(out)};
    for (const Chunk& chunk : access.layout.chunksHolding(plane, range, PackedChunk::kWeights)) {
      const PackedChunk packed(*this, access, chunk);
      const std::byte* from = packed.planes()[plane];
      for (const Range& piece : access.layout.piecesOf(plane, chunk)) {
        if (const Range wanted = intersection(piece, range); !wanted.empty()) {
          std::copy_n(from + (wanted.begin - piece.begin), wanted.size(),
                      &out[wanted.begin - offset]);
        }
        from += piece.size();
      }
    }
  }

  void readChunk(const Access& access, const Chunk& chunk, const std::function<Weights()>& weights,
                 std::span<std::byte* const> planes) const override {
    const Fit fit = withImportance(access.result.fit.value(),
                                   access.model.calibrationOf(access.result.tensor), chunk);
    const QuantizeJob job{&fit, chunk, weights(), {planes.begin(), planes.end()}};
    access.backend.encode({&job, 1});
  }
};

class BytesInFile final : public PackedSource {
 public:
  void readPlane(const Access& access, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override {
    if (const auto& sorted = access.model.tensors()[access.result.tensor].actOrder)
      return sorted->planes.at(plane).read(offset, out);
    access.model.readPlane(access.result.tensor, plane, offset, out);
  }
};

/// Sources without state are shared by all results, and not counted.
template <class Source>
std::shared_ptr<const PackedSource> theOnly() {
  static const Source kSource;
  return {std::shared_ptr<void>(), &kSource};
}

}  // namespace

void PackedSource::readChunk(const Access& access, const Chunk& chunk,
                             const std::function<Weights()>& /*weights*/,
                             std::span<std::byte* const> planes) const {
  for (int plane = 0; plane < std::ssize(planes); ++plane) {
    std::byte* to = planes[plane];
    for (const Range& piece : access.layout.piecesOf(plane, chunk)) {
      readPlane(access, plane, piece.begin, {to, to + piece.size()});
      to += piece.size();
    }
  }
}

std::shared_ptr<const PackedSource> recomputedBytes() { return theOnly<RecomputedBytes>(); }

std::shared_ptr<const PackedSource> bytesInFile() { return theOnly<BytesInFile>(); }

}  // namespace quantscope
