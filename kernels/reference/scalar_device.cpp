#include "kernels/reference/scalar_device.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <new>

#include "kernels/codec/scale_rules.h"
#include "kernels/families/trellis/tile_search.h"
#include "kernels/feedback/trellis_solver.h"
#include "kernels/fit.h"
#include "kernels/platform/stop_point.h"
#include "kernels/reading.h"
#include "kernels/reference/measuring.h"
#include "kernels/statistics/tally.h"

namespace quantscope {
namespace {

constexpr std::int64_t kScalarChunkWeights = 1 << 16;

/// What one thread takes of a job. It is counted from the start of the job's chunk.
struct JobChunk {
  std::size_t job = 0;
  Chunk chunk;
};

template <typename AnyJob>
std::vector<JobChunk> chunksOf(std::span<const AnyJob> jobs) {
  std::vector<JobChunk> chunks;
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    const Layout layout(schemeOf(jobs[job]), jobs[job].chunk.matrix);
    for (const Chunk& chunk : layout.chunks({0, layout.matrix().size()}, kScalarChunkWeights)) {
      chunks.push_back({job, chunk});
    }
  }
  return chunks;
}

/// Calls `move(in the job's planes, in the chunk's own, bytes)` for each piece of `chunk`.
template <typename AnyJob, typename Move>
void forEachPiece(const AnyJob& job, const Chunk& chunk, const ItemWriter& own, bool tensorWideToo,
                  const Move& move) {
  const Layout layout(schemeOf(job), job.chunk.matrix);
  for (int plane = 0; plane < std::ssize(job.planes); ++plane) {
    if (layout.planes()[plane].tensorWide && !tensorWideToo) continue;
    std::byte* next = own.planes[plane];
    for (const Range& piece : layout.piecesOf(plane, chunk)) {
      move(job.planes[plane] + piece.begin, next, piece.size());
      next += piece.size();
    }
  }
}

/// Takes the leading jobs off `jobs` that the device supports, or else those that it does not.
template <typename AnyJob>
std::span<const AnyJob> takeAlike(const Device& device, std::span<const AnyJob>& jobs) {
  const auto supported = [&](const AnyJob& job) { return device.supports(schemeOf(job)); };
  const auto end = std::ranges::find(jobs, !supported(jobs.front()), supported);
  const std::span<const AnyJob> taken(jobs.begin(), end);
  jobs = jobs.subspan(taken.size());
  return taken;
}

Profile profileOf(const Weights& weights) {
  Profile profile{.count = weights.count};
  DenseHistogram values;
  Extrema extrema;
  for (std::int64_t i = 0; i < weights.count; ++i) {
    const float weight = weightAt(weights.data, weights.type, i);
    if (!isFinite(weight)) {
      ++profile.nonFinite;
      continue;
    }
    extrema.include(weight);
    values.add(weight);
    profile.sumSquares += static_cast<double>(weight) * weight;
  }
  if (profile.nonFinite < profile.count) {
    profile.minimum = extrema.low;
    profile.maximum = extrema.high;
  }
  profile.values = values.sparse();
  return profile;
}

}  // namespace

std::unique_ptr<TrellisSolver> ScalarDevice::makeTrellisSolver() const {
  return makeCpuTrellisSolver(tileSearch());
}

const TileSearch& ScalarDevice::tileSearch() const { return scalarTileSearch(); }

Buffer ScalarDevice::tryAllocate(std::int64_t bytes) {
  return {new (std::nothrow) std::byte[bytes], std::default_delete<std::byte[]>()};
}

/// Weights are kept in this, so no vector of them should straddle two cache lines.
Buffer ScalarDevice::allocateStaging(std::int64_t bytes) {
  static constexpr std::align_val_t kLine{64};
  return {static_cast<std::byte*>(::operator new(static_cast<std::size_t>(bytes), kLine)),
          [](std::byte* memory) { ::operator delete(memory, kLine); }};
}

void ScalarDevice::convert(const Weights& from, FloatType type, void* to) {
  inParallel(ceilDiv(from.count, kScalarChunkWeights), [&](std::size_t i) {
    const std::int64_t first = static_cast<std::int64_t>(i) * kScalarChunkWeights;
    const Weights part = from.slice(first, std::min(kScalarChunkWeights, from.count - first));
    void* out = static_cast<std::byte*>(to) + first * bytesOf(type);
    if (type == from.type) return copy(out, part.data, part.count * bytesOf(type));
    if (type == FloatType::F32) return widen(part, static_cast<float*>(out));
    narrow(fetchFloats(*this, part), type, out);
  });
}

std::vector<Profile> ScalarDevice::profile(std::span<const Weights> jobs) {
  std::vector<Profile> profiles(jobs.size());
  std::ranges::transform(jobs, profiles.begin(), profileOf);
  return profiles;
}

std::vector<Statistics> ScalarDevice::analyze(std::span<const QuantizeJob> jobs) {
  std::vector<ChunkFigures> figures = route(jobs, Measures::Statistics);
  std::vector<Statistics> results(jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) results[i] = std::move(figures[i].statistics);
  return results;
}

std::vector<ExactSum> ScalarDevice::sum(std::span<const QuantizeJob> jobs, Measures what) {
  std::vector<ExactSum> sums(jobs.size());
  std::ranges::transform(route(jobs, what), sums.begin(), &ChunkFigures::sum);
  return sums;
}

std::vector<ChunkFigures> ScalarDevice::route(std::span<const QuantizeJob> jobs,
                                              Measures measures) {
  std::vector<ChunkFigures> all;
  all.reserve(jobs.size());
  while (!jobs.empty()) {
    const auto some = takeAlike(*this, jobs);
    std::vector<ChunkFigures> figures = supports(schemeOf(some.front()))
                                            ? quantizeJobs(some, measures)
                                            : ScalarDevice::quantizeJobs(some, measures);
    std::ranges::move(figures, std::back_inserter(all));
  }
  return all;
}

void ScalarDevice::decode(std::span<const DecodeJob> jobs) {
  while (!jobs.empty()) {
    const auto some = takeAlike(*this, jobs);
    supports(some.front().scheme) ? decodeJobs(some) : ScalarDevice::decodeJobs(some);
  }
}

std::vector<ChunkFigures> ScalarDevice::quantizeJobs(std::span<const QuantizeJob> jobs,
                                                     Measures measures) {
  return gather<ChunkFigures>(jobs.size(), chunksOf(jobs), [&](const JobChunk& part) {
    const QuantizeJob& job = jobs[part.job];
    const auto [start, matrix] = part.chunk;
    const std::int64_t first = job.chunk.firstWeight + start;
    const std::vector<float> weights = fetchFloats(*this, job.weights.slice(start, matrix.size()));
    std::vector<float> importances(weights.size());
    for (std::int64_t i = 0; i < matrix.size(); ++i)
      importances[i] = job.fit->importanceAt(first + i);

    const FloatChunk chunk{*job.fit, first, weights, importances, &tileSearch()};
    const Layout layout(job.fit->scheme, matrix);
    ItemWriter items(layout);
    familyOf(job.fit->scheme).encode(chunk, items);
    // Every chunk has the records of the whole tensor, and only one thread may write them.
    forEachPiece(job, part.chunk, items, start == 0,
                 [&](auto inJob, auto own, std::int64_t bytes) { copy(inJob, own, bytes); });
    return measures == Measures::Nothing ? ChunkFigures() : measureEncoded(chunk, items, measures);
  });
}

void ScalarDevice::decodeJobs(std::span<const DecodeJob> jobs) {
  const std::vector<JobChunk> parts = chunksOf(jobs);
  inParallel(parts.size(), [&](std::size_t i) {
    const DecodeJob& job = jobs[parts[i].job];
    const Chunk& chunk = parts[i].chunk;
    const Layout layout(job.scheme, chunk.matrix);
    const ItemWriter items(layout);
    forEachPiece(job, chunk, items, true,
                 [&](auto inJob, auto own, std::int64_t bytes) { copy(own, inJob, bytes); });
    std::vector<float> values(chunk.matrix.size());
    std::ranges::transform(readWeights(job.scheme, chunk, items.planes, chunk.weights()),
                           values.begin(), &Reading::decoded);
    copy(job.values + chunk.firstWeight, values.data(), std::ssize(values) * 4);
  });
}

void ScalarDevice::inParallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  const std::function<void()> check = currentStopCheck();
  tbb::parallel_for(std::size_t{0}, count, [&](std::size_t i) {
    const StopScope stops(check);
    stopPoint();
    work(i);
  });
}

std::unique_ptr<Device> makeReferenceDevice() { return std::make_unique<ScalarDevice>(); }

}  // namespace quantscope
