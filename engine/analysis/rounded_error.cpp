#include "engine/analysis/rounded_error.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/statistics/tally.h"

namespace quantscope {
namespace {

constexpr std::int64_t kChunkWeights = std::int64_t{1} << 22;
constexpr std::int64_t kPieceWeights = std::int64_t{1} << 16;

/// Encodes the job first, unless it has planes.
void decodeChunk(Backend& backend, const Layout& layout, QuantizeJob job, float* values) {
  std::vector<std::vector<std::byte>> planes;
  if (job.planes.empty()) {
    for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
      job.planes.push_back(planes.emplace_back(layout.bytesOf(plane, job.chunk)).data());
    }
    backend.encode({&job, 1});
  }
  const DecodeJob decoding{
      layout.scheme(), job.chunk, {job.planes.begin(), job.planes.end()}, values};
  backend.decode({&decoding, 1});
}

/// Rounds `decoded` in place. The weights lie in host memory, and at `position` in their tensor.
Statistics errorsOf(const Weights& weights, std::span<float> decoded, std::int64_t position) {
  std::vector<std::uint16_t> rounded(decoded.size());
  narrow(decoded, weights.type, rounded.data());
  widen({rounded.data(), weights.type, weights.count}, decoded.data());
  std::vector<float> originals(decoded.size());
  widen(weights, originals.data());

  Tally tally;
  tally.sums.maxErrorAt = position;
  for (std::int64_t i = 0; i < weights.count; ++i) {
    tally.addSums(originals[i], decoded[i], position + i);
    tally.errors.add(originals[i] - decoded[i]);
  }
  return tally.finish(weights.count, 0);
}

Statistics errorsOf(Backend& backend, const QuantizeJob& job, Task& task) {
  const Layout layout(job.fit->scheme, job.fit->matrix);
  Statistics sum;
  sum.maxErrorAt = job.chunk.firstWeight;
  std::vector<float> decoded;
  std::vector<std::uint16_t> stored;
  const std::vector<Chunk> chunks = layout.chunks(job.chunk.weights(), kChunkWeights);
  for (const Chunk& chunk : chunks) {
    task.advance(0);
    const std::int64_t count = chunk.matrix.size();
    QuantizeJob part = job;
    part.chunk = chunk;
    if (chunks.size() > 1) part.planes.clear();
    part.weights = job.weights.slice(chunk.firstWeight - job.chunk.firstWeight, count);
    decoded.resize(count);
    stored.resize(count);
    decodeChunk(backend, layout, part, decoded.data());
    backend.copy(stored.data(), part.weights.data, count * bytesOf(part.weights.type));

    const Weights onHost{stored.data(), part.weights.type, count};
    std::vector<Statistics> pieces(ceilDiv(count, kPieceWeights));
    tbb::parallel_for(std::int64_t{0}, std::int64_t{std::ssize(pieces)}, [&](std::int64_t piece) {
      const std::int64_t first = piece * kPieceWeights;
      const std::int64_t size = std::min(kPieceWeights, count - first);
      pieces[piece] = errorsOf(onHost.slice(first, size), std::span(decoded).subspan(first, size),
                               chunk.firstWeight + first);
    });
    for (const Statistics& piece : pieces) sum.merge(piece);
  }
  return sum;
}

}  // namespace

void measureAsRounded(Backend& backend, std::span<const QuantizeJob> jobs,
                      std::span<Statistics> statistics, Task& task) {
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (jobs[i].weights.type == FloatType::F32) continue;
    Statistics rounded = errorsOf(backend, jobs[i], task);
    Statistics& own = statistics[i];
    own.errorSquares = rounded.errorSquares;
    own.decodedSquares = rounded.decodedSquares;
    own.products = rounded.products;
    own.maxError = rounded.maxError;
    own.maxErrorAt = rounded.maxErrorAt;
    own.errors = std::move(rounded.errors);
  }
}

}  // namespace quantscope
