#include "engine/refine/block_scales.h"

#include <tbb/parallel_for.h>

#include <cstring>
#include <mutex>

#include "kernels/families/trellis/trellis.h"
#include "kernels/families/zero_points/zero_points.h"
#include "kernels/reading.h"
#include "kernels/statistics/tally.h"

namespace quantscope {

bool hasTunableScales(const Layout& layout, std::int64_t inputs) {
  if (isTrellis(layout.scheme())) return layout.matrix().columns == inputs;
  const Field* scale = layout.fieldWith(Role::Scale);
  if (scale == nullptr || scale->bits < 16 || scale->parts.size() > 1) return false;
  const Plane& plane = layout.planes()[scale->parts.front().plane];
  return !plane.tensorWide && plane.rowsPerRecord == 1 && plane.blocksPerRecord == 1 &&
         scale->weightsPerItem == layout.blockSize() && inputs % layout.blockSize() == 0;
}

std::int64_t weightsPerFactor(const Layout& layout) {
  return isTrellis(layout.scheme()) ? layout.matrix().columns : layout.blockSize();
}

void multiplyBlock(const Layout& layout, std::int64_t block, float factor, Planes& planes) {
  for (const Field& field : layout.fields()) {
    if (field.role != Role::Scale && field.role != Role::Offset) continue;
    if (field.role == Role::Offset && hasZeroPoints(layout.scheme())) continue;
    const ScaleType half =
        layout.scheme().scale == ScaleType::BF16 ? ScaleType::BF16 : ScaleType::F16;
    const ScaleType type = field.bits == 32 ? ScaleType::F32 : half;
    const Part& part = field.parts.front();
    std::byte* stored =
        &planes[part.plane][layout.recordOf(part.plane, block).begin + part.firstBit / 8];
    std::uint32_t bits = 0;
    std::memcpy(&bits, stored, bytesOf(type));
    bits = roundScale(type, scaleValue(type, bits) * factor).bits;
    std::memcpy(stored, &bits, bytesOf(type));
  }
}

Histogram histogramOfScales(const Layout& layout, const Planes& planes) {
  constexpr std::int64_t kAtOnce = 1 << 15;
  const Field* finest = layout.fieldWith(Role::SubScale);
  const std::int64_t step = finest != nullptr ? finest->weightsPerItem : layout.blockSize();
  const std::int64_t count = layout.matrix().size() / step;
  std::vector<const std::byte*> bytes;
  for (const std::vector<std::byte>& plane : planes) bytes.push_back(plane.data());

  Histogram all;
  std::mutex merging;
  tbb::parallel_for(std::int64_t{0}, count, kAtOnce, [&](std::int64_t first) {
    std::vector<std::int64_t> weights;
    for (auto i = first; i < std::min(count, first + kAtOnce); ++i) weights.push_back(i * step);
    DenseHistogram scales;
    for (const Reading& reading :
         readWeightsAt(layout.scheme(), {0, layout.matrix()}, bytes, std::move(weights))) {
      scales.add(std::abs(reading.scale));
    }
    const std::scoped_lock lock(merging);
    all.merge(scales.sparse());
  });
  return all;
}

}  // namespace quantscope
