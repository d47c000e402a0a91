#include "kernels/cuda/orders.h"

#include <algorithm>
#include <bit>

#include "kernels/schemes/codebook.h"
#include "kernels/schemes/codec_of.h"
#include "kernels/schemes/fixed_bytes.h"
#include "kernels/schemes/grid_of.h"

namespace quantscope::cuda {
namespace {

const float* mirroredFloats(Mirror& mirror, std::span<const float> values) {
  return static_cast<const float*>(mirror.input(values.data(), std::ssize(values) * 4));
}

/// Calls mostly share their scheme, and thresholds take microseconds to find.
const Codebook& recentCodebookOf(const Scheme& scheme) {
  thread_local std::optional<std::pair<Scheme, Codebook>> recent;
  if (!recent || recent->first != scheme) recent.emplace(scheme, codebookOf(scheme));
  return recent->second;
}

bool isEven(const Job& job, const Codec& codec) {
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

}  // namespace

void* mirrored(Mirror& mirror, const Weights& weights) {
  return const_cast<void*>(mirror.input(weights.data, weights.count * bytesOf(weights.type)));
}

Orders::Orders(const Scheme& scheme, Mirror& mirror, cudaStream_t stream, bool writes)
    : mirror_(mirror),
      stream_(stream),
      writes_(writes),
      plan_{codecOf(scheme), nullptr, superFormatOf(scheme)},
      book_(recentCodebookOf(scheme)) {
  if (plan_.codec.nested) plan_.nestedMap = mirroredFloats(mirror, nestedScaleMap());
}

Job Orders::shapedFor(const Layout& layout, std::span<const std::byte* const> planes) const {
  const bool cast = plan_.codec.coding == Coding::Cast;
  Job job{.grid = gridOf(layout, planes, static_cast<int>(cast ? kCastPiece : kUnit)),
          .book = book_};
  std::int64_t units = ceilDiv(job.grid.blockSize, kUnit) << job.grid.bandShift;
  if (cast) units = kWarp;
  if (plan_.codec.superBlock != SuperBlock::None) units = plan_.super.groups();
  // A tile is read twice. With fewer of them under way, the second time finds it in the cache.
  const bool wide = job.grid.bandShift != 0 && plan_.codec.effort == 0;
  const std::uint32_t widest = wide ? kWidestTeam : kWarp;
  job.teamShift = std::bit_width(std::min(static_cast<std::uint32_t>(units), widest) - 1);
  job.rounds = static_cast<std::uint32_t>(ceilDiv(units, widest));
  return job;
}

std::vector<const std::byte*> Orders::outputsFor(const Layout& layout,
                                                 const QuantizeJob& job) const {
  if (!writes_) return {};
  std::vector<const std::byte*> planes(job.planes.size());
  for (std::size_t i = 0; i < planes.size(); ++i) {
    planes[i] = static_cast<std::byte*>(mirror_.output(job.planes[i], layout.planes()[i].bytes));
  }
  for (const auto& [plane, content] : fixedBytesOf(layout, *job.fit)) {
    void* out = const_cast<std::byte*>(planes[plane]);
    const auto bytes = static_cast<std::size_t>(layout.planes()[plane].bytes);
    if (content.empty()) {
      check(cudaMemsetAsync(out, 0, bytes, stream_));
    } else {
      const auto filling = std::as_bytes(std::span(content)).first(bytes);
      mirror_.fillLater(out, {filling.begin(), filling.end()});
    }
  }
  return planes;
}

Job Orders::jobFor(const QuantizeJob& job) const {
  const Fit& fit = *job.fit;
  if (!layout_ || layout_->matrix() != job.chunk.matrix)
    layout_.emplace(fit.scheme, job.chunk.matrix);
  const Layout& layout = *layout_;
  Job order = shapedFor(layout, outputsFor(layout, job));
  order.weights = mirrored(mirror_, job.weights);
  order.type = job.weights.type;
  order.even = isEven(order, plan_.codec);
  order.shared = {fit.minimum, fit.maximum};
  order.countsScales = !order.grid.sharesScale || job.chunk.firstWeight == 0;
  order.perUnit = fit.perUnit;
  order.factor = fit.factor;
  if (fit.scheme.has(Flag::Fit)) order.book = codebookOf(fit.scheme, fit.levels);
  if (fit.importance) {
    order.importance = mirroredFloats(mirror_, *fit.importance);
    order.columns = static_cast<std::uint32_t>(fit.importance->size());
    order.firstColumn = static_cast<std::uint32_t>(job.chunk.firstWeight % order.columns);
  }
  if (plan_.codec.nested && layout.blockCount() > 0) {
    // The spreads are found as maxima, from zero up. Encoding finds them right in their plane.
    const std::int64_t bytes = 4 * ceilDiv(layout.blockCount(), kNestedGroup);
    void* spreads = writes_ ? order.grid.groupScales : mirror_.room(bytes);
    check(cudaMemsetAsync(spreads, 0, static_cast<std::size_t>(bytes), stream_));
    order.spreads = static_cast<float*>(spreads);
  }
  return order;
}

Job Orders::jobFor(const DecodeJob& job) const {
  const Layout layout(job.scheme, job.chunk.matrix);
  std::vector<const std::byte*> planes(job.planes.size());
  for (std::size_t i = 0; i < planes.size(); ++i) {
    planes[i] =
        static_cast<const std::byte*>(mirror_.input(job.planes[i], layout.planes()[i].bytes));
  }
  Job order = shapedFor(layout, planes);
  order.grid.bandShift = 0;  // Each row of a tile decodes by itself.
  order.weights = mirror_.output(job.values, job.chunk.matrix.size() * 4);
  const std::span<const float> levels = levelsOf(job.scheme);
  std::copy(levels.begin(), levels.end(), order.book.levels);
  return order;
}

}  // namespace quantscope::cuda
