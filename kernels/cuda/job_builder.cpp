#include "kernels/cuda/job_builder.h"

#include <algorithm>
#include <bit>

#include "kernels/codec/codec_of.h"
#include "kernels/codec/grid_of.h"
#include "kernels/cuda/lattice.h"
#include "kernels/families/casts/casts.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/families/plain_records/plain_records.h"
#include "kernels/families/scaled_blocks/scaled_blocks.h"
#include "kernels/families/super_blocks/super_blocks.h"
#include "kernels/schemes/codebook.h"

namespace quantscope::cuda {
namespace {

const float* stagedFloats(DeviceStaging& staging, std::span<const float> values) {
  return static_cast<const float*>(staging.input(values.data(), std::ssize(values) * 4));
}

/// It is sent once, and stays until the process ends.
const float* residentNestedMap(cudaStream_t stream) {
  static const float* const resident = [&] {
    const std::span<const float> map = nestedScaleMap();
    Buffer memory = allocateOnDevice(std::ssize(map) * 4);
    check(cudaMemcpyAsync(memory.get(), map.data(), map.size_bytes(), cudaMemcpyHostToDevice,
                          stream));
    check(cudaStreamSynchronize(stream));
    return reinterpret_cast<const float*>(memory.release());
  }();
  return resident;
}

/// Calls mostly share their scheme, and thresholds take microseconds to find.
const Codebook& recentCodebookOf(const Scheme& scheme) {
  thread_local std::optional<std::pair<Scheme, Codebook>> recent;
  if (!recent || recent->first != scheme) recent.emplace(scheme, codebookOf(scheme));
  return recent->second;
}

bool isAlignedJob(const DeviceJob& job, const Codec& codec) {
  constexpr std::uint32_t kLongestBlock = 4096;
  const Grid& grid = job.grid;
  const std::uint32_t unit = codec.rule == ScaleRule::TwoLevel ? kUnit / 2 : kUnit;
  const std::byte* records = codec.interleaved ? grid.scales.first : grid.codes.first;
  const auto isAligned = [](const void* at) {
    return reinterpret_cast<std::uintptr_t>(at) % 16 == 0;
  };
  return grid.rows == 1 && grid.bandShift == 0 && std::has_single_bit(grid.blockSize) &&
         grid.blockSize >= unit && grid.blockSize <= kLongestBlock &&
         grid.columns % grid.blockSize == 0 && isAligned(job.weights) && isAligned(records);
}

void launchBlocks(Measures measures, const SchemeConstants& constants, const Launch& all,
                  cudaStream_t stream) {
  const Codec& codec = constants.codec;
  if (measures == Measures::BlockMaxima) return launchBlockMaxima(constants, all, stream);

  Launch launch = all;
  Launch aligned = all;
  aligned.sliceCount = codec.effort == 0 ? launch.alignedSliceCount : 0;
  if (aligned.sliceCount > 0 && launchByAlignedRule(measures, constants, aligned, stream)) {
    if (aligned.sliceCount == launch.sliceCount) return;
    launch.slices += aligned.sliceCount;
    launch.sliceCount -= aligned.sliceCount;
    if (launch.sums != nullptr) launch.sums += aligned.sliceCount;
  }
  if (codec.nested) launchBlockMaxima(constants, launch, stream);
  (codec.effort == 0 ? launchByRule : launchBySearch)(measures, constants, launch, stream);
}

constexpr FastPath kFastPaths[] = {
    {&kScaledBlocks, launchBlocks, launchDecode, kUnit,
     [](const SchemeConstants&, const Grid& grid) {
       return ceilDiv(grid.blockSize, kUnit) << grid.bandShift;
     }},
    {&kSuperBlocks, launchSuperBlocks, launchDecode, kUnit,
     [](const SchemeConstants& own, const Grid&) { return std::int64_t{own.super.groups()}; }},
    {&kPlainRecords, launchPlainRecords, launchDecode, kUnit,
     [](const SchemeConstants&, const Grid& grid) { return ceilDiv(grid.blockSize, kUnit); }},
    {&kLattices, launchLattice, launchLatticeDecode, kUnit,
     [](const SchemeConstants& own, const Grid&) {
       return std::int64_t{latticeTypeOf(static_cast<LatticeKind>(own.kind)).spans()};
     }},
    {&kCasts, launchCast, launchWidening, kCastPiece,
     [](const SchemeConstants&, const Grid&) { return std::int64_t{kWarp}; }}};

}  // namespace

const FastPath* fastPathOf(const Scheme& scheme) {
  const FastPath* found = std::ranges::find(kFastPaths, &familyOf(scheme), &FastPath::family);
  return found == std::end(kFastPaths) ? nullptr : found;
}

void* stagedWeights(DeviceStaging& staging, const Weights& weights) {
  return const_cast<void*>(staging.input(weights.data, weights.count * bytesOf(weights.type)));
}

JobBuilder::JobBuilder(const Scheme& scheme, DeviceStaging& staging, cudaStream_t stream,
                       bool writes)
    : path_(*fastPathOf(scheme)),
      staging_(staging),
      stream_(stream),
      writes_(writes),
      constants_{codecOf(scheme), nullptr, superFormatOf(scheme), scheme.type->kind},
      book_(recentCodebookOf(scheme)) {
  if (constants_.codec.nested) constants_.nestedMap = residentNestedMap(stream);
}

DeviceJob JobBuilder::shapedFor(const Layout& layout,
                                std::span<const std::byte* const> planes) const {
  DeviceJob job{.grid = gridOf(layout, planes, path_.pieceSize), .book = book_};
  const std::int64_t units = path_.unitsPerBlock(constants_, job.grid);
  // A tile is read twice. With fewer of them under way, the second time finds it in the cache.
  const bool wide = job.grid.bandShift != 0 && constants_.codec.effort == 0;
  const std::uint32_t widest = wide ? kWidestTeam : kWarp;
  job.teamShift = std::bit_width(std::min(static_cast<std::uint32_t>(units), widest) - 1);
  job.rounds = static_cast<std::uint32_t>(ceilDiv(units, widest));
  return job;
}

std::vector<const std::byte*> JobBuilder::outputsFor(const Layout& layout,
                                                     const QuantizeJob& job) const {
  if (!writes_) return {};
  std::vector<const std::byte*> planes(job.planes.size());
  for (std::size_t i = 0; i < planes.size(); ++i) {
    planes[i] = static_cast<std::byte*>(staging_.output(job.planes[i], layout.planes()[i].bytes));
  }
  for (const auto& [plane, content] : fixedBytesOf(layout, *job.fit)) {
    void* out = const_cast<std::byte*>(planes[plane]);
    const auto bytes = static_cast<std::size_t>(layout.planes()[plane].bytes);
    if (content.empty()) {
      check(cudaMemsetAsync(out, 0, bytes, stream_));
    } else {
      staging_.fillLater(out, {content.data(), content.data() + bytes});
    }
  }
  return planes;
}

DeviceJob JobBuilder::jobFor(const QuantizeJob& job) const {
  const Fit& fit = *job.fit;
  if (!layout_ || layout_->matrix() != job.chunk.matrix)
    layout_.emplace(fit.scheme, job.chunk.matrix);
  const Layout& layout = *layout_;
  DeviceJob built = shapedFor(layout, outputsFor(layout, job));
  built.weights = stagedWeights(staging_, job.weights);
  built.type = job.weights.type;
  built.aligned = isAlignedJob(built, constants_.codec);
  built.shared = {fit.minimum, fit.maximum};
  built.countsScales = !built.grid.sharesScale || job.chunk.firstWeight == 0;
  built.perUnit = fit.perUnit;
  built.factor = fit.factor;
  if (fit.scheme.has(Flag::Fit)) built.book = codebookOf(fit.scheme, fit.levels);
  if (fit.importance) {
    built.importance = stagedFloats(staging_, *fit.importance);
    built.columns = static_cast<std::uint32_t>(fit.importance->size());
    built.firstColumn = static_cast<std::uint32_t>(job.chunk.firstWeight % built.columns);
  }
  if (constants_.codec.nested && layout.blockCount() > 0) {
    // Encoding finds the spreads right in their plane.
    const std::int64_t bytes = 4 * ceilDiv(layout.blockCount(), kNestedGroup);
    built.spreads =
        reinterpret_cast<float*>(writes_ ? built.grid.groupScales : staging_.room(bytes));
  }
  return built;
}

DeviceJob JobBuilder::jobFor(const DecodeJob& job) const {
  const Layout layout(job.scheme, job.chunk.matrix);
  std::vector<const std::byte*> planes(job.planes.size());
  for (std::size_t i = 0; i < planes.size(); ++i) {
    planes[i] =
        static_cast<const std::byte*>(staging_.input(job.planes[i], layout.planes()[i].bytes));
  }
  DeviceJob built = shapedFor(layout, planes);
  built.grid.bandShift = 0;  // Each row of a tile decodes by itself.
  built.weights = staging_.output(job.values, job.chunk.matrix.size() * 4);
  const std::span<const float> levels = levelsOf(job.scheme);
  std::copy(levels.begin(), levels.end(), built.book.levels);
  return built;
}

}  // namespace quantscope::cuda
