#include "engine/analysis/pages.h"

#include <algorithm>
#include <stdexcept>

#include "engine/calibration/steering.h"
#include "engine/model/load_weights.h"

namespace quantscope {
namespace {

constexpr std::int64_t kPageChunkWeights = std::int64_t{1} << 20;

Range intersection(Range a, Range b) {
  const std::int64_t begin = std::clamp(a.begin, b.begin, b.end);
  return {begin, std::clamp(a.end, begin, b.end)};
}

std::shared_ptr<const Layout> requireLayout(const Model& model, const TensorResult& result) {
  const TensorInfo& tensor = model.tensors().at(result.tensor);
  auto layout = exportedLayout(tensor, result.assignment);
  if (!layout) throw std::invalid_argument(tensor.name + " is kept, so it has no packed bytes");
  return layout;
}

/// A chunk's weights and its pieces of every plane.
class PackedChunk {
 public:
  PackedChunk(Backend& backend, const Model& model, const TensorResult& result,
              const Layout& layout, const Chunk& chunk) {
    const FloatType type = loadedType(model.tensors()[result.tensor].type);
    loaded_.resize(chunk.matrix.size() * bytesOf(type));
    loadWeights(model, result.tensor, chunk.weights(), loaded_.data());
    weights_ = {loaded_.data(), type, chunk.matrix.size()};

    const int planeCount = static_cast<int>(layout.planes().size());
    storage_.resize(planeCount);
    for (int plane = 0; plane < planeCount; ++plane) {
      storage_[plane].resize(layout.bytesOf(plane, chunk));
      planes_.push_back(storage_[plane].data());
    }

    if (result.fit) {
      const Fit fit = steered(*result.fit, model.tensors()[result.tensor].calibration.get(), chunk);
      const QuantizeJob job{&fit, chunk, weights_, planes_};
      backend.encode({&job, 1});
      return;
    }
    for (int plane = 0; plane < planeCount; ++plane) {
      std::byte* to = planes_[plane];
      for (const Range& piece : layout.piecesOf(plane, chunk)) {
        model.readPlane(result.tensor, plane, piece.begin, {to, to + piece.size()});
        to += piece.size();
      }
    }
  }

  const Weights& weights() const { return weights_; }
  std::span<const std::byte* const> planes() const { return {planes_.data(), planes_.size()}; }

 private:
  std::vector<std::byte> loaded_;
  Weights weights_;
  std::vector<std::vector<std::byte>> storage_;
  std::vector<std::byte*> planes_;
};

}  // namespace

std::shared_ptr<const Layout> exportedLayout(const TensorInfo& tensor,
                                             const Assignment& assignment) {
  if (assignment.scheme) return std::make_shared<Layout>(*assignment.scheme, assignment.matrix);
  if (tensor.packed) return std::make_shared<Layout>(tensor.packed->scheme, tensor.packed->matrix);
  return nullptr;
}

BytePage readBytePage(Backend& backend, const Model& model, const TensorResult& result, int plane,
                      Range bytes, Task& task) {
  BytePage page{result.tensor, requireLayout(model, result), plane};
  const Layout& layout = *page.layout;
  if (plane < 0 || plane >= std::ssize(layout.planes())) {
    throw std::invalid_argument(toString(layout.scheme()) + " has no plane " +
                                std::to_string(plane));
  }
  page.range = intersection(bytes, {0, layout.planes()[plane].bytes});
  page.bytes.resize(page.range.size());
  if (page.range.empty()) return page;
  if (!result.fit) {
    model.readPlane(result.tensor, plane, page.range.begin, page.bytes);
    return page;
  }

  for (const Chunk& chunk : layout.chunksHolding(plane, page.range, kPageChunkWeights)) {
    task.advance(0);
    const PackedChunk packed(backend, model, result, layout, chunk);
    const std::byte* from = packed.planes()[plane];
    for (const Range& piece : layout.piecesOf(plane, chunk)) {
      if (const Range wanted = intersection(piece, page.range); !wanted.empty()) {
        std::copy_n(from + (wanted.begin - piece.begin), wanted.size(),
                    page.bytes.begin() + (wanted.begin - page.range.begin));
      }
      from += piece.size();
    }
  }
  return page;
}

WeightPage readWeightPage(Backend& backend, const Model& model, const TensorResult& result,
                          Range weights, Task& task) {
  const std::shared_ptr<const Layout> layout = requireLayout(model, result);
  WeightPage page{result.tensor, intersection(weights, {0, layout->matrix().size()})};
  if (page.range.empty()) return page;
  page.originals.resize(page.range.size());

  for (const Chunk& chunk : layout->chunks(page.range, kPageChunkWeights)) {
    task.advance(0);
    const Range wanted = intersection(chunk.weights(), page.range);
    if (wanted.empty()) continue;
    const PackedChunk packed(backend, model, result, *layout, chunk);
    widen(packed.weights().slice(wanted.begin - chunk.firstWeight, wanted.size()),
          page.originals.data() + (wanted.begin - page.range.begin));
    const std::vector<Reading> readings =
        readWeights(layout->scheme(), chunk, packed.planes(), wanted);
    page.readings.insert(page.readings.end(), readings.begin(), readings.end());
  }
  return page;
}

}  // namespace quantscope
