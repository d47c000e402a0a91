#include "engine/analysis/trellis_preview.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "engine/analysis/pages.h"
#include "engine/model/load_weights.h"
#include "kernels/comparison.h"
#include "kernels/families/trellis/encoder.h"
#include "kernels/fit.h"
#include "kernels/statistics/tally.h"

namespace quantscope {
namespace {

/// Writes the values of a chunk's weights to `decoded`.
Statistics estimateChunk(const TileSearch& search, const Fit& fit, const Chunk& chunk,
                         std::span<const float> weights, float* decoded) {
  constexpr std::int64_t kTilesOfTensor = 8;
  trellis::Encoder encoder(fit, chunk, weights);
  const std::vector<float> values =
      encoder.estimate(ceilDiv(kTilesOfTensor * chunk.matrix.size(), fit.matrix.size()), search);
  std::ranges::copy(values, decoded);

  Statistics statistics = differenceOf(weights, values, chunk.firstWeight).statistics;
  for (const ScaleStatus status : encoder.statuses()) Tally::countStatus(statistics, status, 1);
  const auto& [inputs, outputs] = encoder.coded().scales;
  DenseHistogram scales;
  for (std::int64_t row = 0; row < chunk.matrix.rows; ++row) {
    for (std::int64_t column = 0; column < chunk.matrix.columns; column += trellis::kSide) {
      scales.add(std::abs(outputs[row] * inputs[column]));
    }
  }
  statistics.scales = scales.sparse();
  return statistics;
}

class TilesOnDemand final : public PackedSource {
 public:
  /// Is given a tile's number within the tensor, and its first column.
  using Filter = std::function<bool(std::int64_t tile, std::int64_t column)>;

  void readPlane(const Access& access, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override;

  void readChunk(const Access& access, const Chunk& chunk, const std::function<Weights()>& weights,
                 std::span<std::byte* const> planes) const override {
    recomputedBytes()->readChunk(access, chunk, weights, planes);
  }

  /// As readChunk, but it leaves the tiles zero that are not `wanted`.
  void readTiles(const Access& access, const Chunk& chunk, const Filter& wanted,
                 std::span<std::byte* const> planes) const {
    const std::vector<float> weights =
        floatsOf(access.model, access.result.tensor, chunk.weights());
    trellis::Encoder encoder(access.result.fit.value(), chunk, weights);
    const Matrix whole = trellis::paddedOf(access.layout.matrix());
    const Matrix own = trellis::paddedOf(chunk.matrix);
    const std::int64_t top = chunk.firstWeight / chunk.matrix.columns;

    std::map<std::int64_t, std::int64_t> inTensor;  // By their numbers within the chunk.
    for (std::int64_t column = 0; column < own.columns; column += trellis::kSide) {
      for (std::int64_t row = 0; row < own.rows; row += trellis::kSide) {
        const std::int64_t tile = trellis::tileOf(whole, top + row, column);
        if (wanted(tile, column)) inTensor[trellis::tileOf(own, row, column)] = tile;
      }
    }

    const std::scoped_lock lock(reading_);
    if (rings_.size() > kMostKept) rings_.clear();
    std::vector<std::int64_t> missing;
    for (const auto& [tile, name] : inTensor) {
      if (!rings_.contains(name)) missing.push_back(tile);
    }
    for (std::span rest(missing); !rest.empty();
         rest = rest.subspan(std::min(rest.size(), kAtOnce))) {
      access.task.advance(0);
      const auto some = rest.first(std::min(rest.size(), kAtOnce));
      encoder.search(some, dynamic_cast<const Device&>(access.backend).tileSearch());
      for (const std::int64_t tile : some) {
        const auto ring = std::as_bytes(encoder.coded().ringOf(tile));
        rings_[inTensor[tile]].assign(ring.begin(), ring.end());
      }
    }
    encoder.coded().write(planes);
    for (const auto& [tile, name] : inTensor) {
      const std::vector<std::byte>& ring = rings_[name];
      std::ranges::copy(ring, planes[trellis::kRings] + tile * std::ssize(ring));
    }
  }

 private:
  static constexpr std::size_t kAtOnce = 64;
  static constexpr std::size_t kMostKept = 1 << 13;

  mutable std::mutex reading_;
  mutable std::map<std::int64_t, std::vector<std::byte>> rings_;
};

void TilesOnDemand::readPlane(const Access& access, int plane, std::int64_t offset,
                              std::span<std::byte> out) const {
  const Layout& layout = access.layout;
  const Range range{offset, offset + std::ssize(out)};
  const std::int64_t ringBytes = layout.planes()[trellis::kRings].recordBytes;
  const Range tiles{range.begin / ringBytes, ceilDiv(range.end, ringBytes)};
  const auto isInRange = [&](std::int64_t tile, std::int64_t /*column*/) {
    return plane == trellis::kRings && tiles.contains(tile);
  };
  for (const Chunk& chunk : layout.chunksHolding(plane, range, 1)) {
    access.task.advance(0);
    const Layout own(layout.scheme(), chunk.matrix);
    const ItemWriter items(own);
    readTiles(access, chunk, isInRange, items.planes);
    const std::byte* from = items.planes[plane];
    for (const Range& piece : layout.piecesOf(plane, chunk)) {
      if (const Range wanted = intersection(piece, range); !wanted.empty()) {
        std::copy_n(from + (wanted.begin - piece.begin), wanted.size(),
                    &out[wanted.begin - offset]);
      }
      from += piece.size();
    }
  }
}

/// Reads the squares that some weights lie in.
class SquaresOnDemand final : public PackedSource {
 public:
  SquaresOnDemand(std::shared_ptr<const TilesOnDemand> tiles, Range weights)
      : tiles_(std::move(tiles)), weights_(weights) {}

  void readPlane(const Access& access, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override {
    tiles_->readPlane(access, plane, offset, out);
  }

  void readChunk(const Access& access, const Chunk& chunk,
                 const std::function<Weights()>& /*weights*/,
                 std::span<std::byte* const> planes) const override {
    const Range wanted = intersection(weights_, chunk.weights());
    const std::int64_t columns = chunk.matrix.columns;
    std::vector<bool> squares(ceilDiv(columns, trellis::kRotation));
    for (auto weight = wanted.begin; weight < std::min(wanted.end, wanted.begin + columns);
         ++weight) {
      squares[weight % columns / trellis::kRotation] = true;
    }
    const auto isInSquares = [&](std::int64_t /*tile*/, std::int64_t column) -> bool {
      return squares[column / trellis::kRotation];
    };
    tiles_->readTiles(access, chunk, isInSquares, planes);
  }

 private:
  std::shared_ptr<const TilesOnDemand> tiles_;
  Range weights_;
};

}  // namespace

std::vector<Statistics> estimateTrellises(DeviceContext& device, std::span<const QuantizeJob> jobs,
                                          std::span<CalibratedSums* const> calibrated, Task& task) {
  constexpr std::int64_t kPartWeights = 1 << 18;
  std::vector<Statistics> all(jobs.size());
  std::vector<std::pair<std::vector<float>, std::vector<float>>> values(jobs.size());
  tbb::parallel_for(std::size_t{0}, jobs.size(), [&](std::size_t i) {
    const QuantizeJob& job = jobs[i];
    std::vector<float> weights = fetchFloats(*device.backend, job.weights);
    std::vector<float> decoded(weights.size());
    const std::vector<Chunk> chunks =
        Layout(job.fit->scheme, job.fit->matrix).chunks(job.chunk.weights(), kPartWeights);
    std::vector<Statistics> parts(chunks.size());
    tbb::parallel_for(std::size_t{0}, chunks.size(), [&](std::size_t part) {
      const Chunk& chunk = chunks[part];
      const std::int64_t first = chunk.firstWeight - job.chunk.firstWeight;
      parts[part] =
          estimateChunk(device.backend->tileSearch(), *job.fit, chunk,
                        std::span(weights).subspan(first, chunk.matrix.size()), &decoded[first]);
    });
    for (const Statistics& part : parts) all[i].merge(part);
    if (calibrated[i]) values[i] = {std::move(weights), std::move(decoded)};
  });
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (!calibrated[i]) continue;
    addCalibratedErrors(device, *calibrated[i], *jobs[i].fit, jobs[i].chunk.firstWeight,
                        values[i].first, values[i].second, task);
  }
  return all;
}

void addCalibratedErrors(DeviceContext& device, CalibratedSums& sums, const Fit& fit,
                         std::int64_t firstWeight, std::span<const float> originals,
                         std::span<const float> decoded, Task& task) {
  const Buffer resident = allocateOn(*device.backend, 4 * std::ssize(decoded));
  device.backend->copy(resident.get(), decoded.data(), 4 * std::ssize(decoded));
  if (!device.meter) device.meter.emplace(*device.backend, device.limits);
  const ErrorMeter::Piece piece{&sums,
                                firstWeight,
                                {originals.data(), FloatType::F32, std::ssize(originals)},
                                reinterpret_cast<const float*>(resident.get()),
                                fit.perUnit};
  device.meter->measure({&piece, 1}, task);
}

std::shared_ptr<const PackedSource> tilesOnDemand() { return std::make_shared<TilesOnDemand>(); }

std::shared_ptr<const PackedSource> narrowedTo(std::shared_ptr<const PackedSource> source,
                                               Range weights) {
  auto tiles = std::dynamic_pointer_cast<const TilesOnDemand>(source);
  return tiles ? std::make_shared<SquaresOnDemand>(std::move(tiles), weights) : std::move(source);
}

}  // namespace quantscope
