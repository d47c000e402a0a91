#include "kernels/kv/paged_cache.h"

#include <array>

#include "kernels/kv/rules.h"

namespace quantscope {
namespace {

std::array<float, 256> valuesOf(KvElement type) {
  std::array<float, 256> values{};
  for (std::uint32_t code = 0; code < values.size(); ++code) {
    values[code] = kv::formatOf(type).valueOf(code);
  }
  return values;
}

}  // namespace

KvGeometry::Cell KvGeometry::cellAt(KvPart part, std::int64_t index) const {
  const std::int64_t length = run(part);
  const std::int64_t page = index / (pageSlots * columns());
  const std::int64_t runInPage = index % (pageSlots * columns()) / length;
  return {page * pageSlots + runInPage % pageSlots,
          runInPage / pageSlots * length + index % length};
}

void readSlot(const PagedCache& cache, KvPart part, std::int64_t slot, float* out) {
  static const std::array<float, 256> e4m3 = valuesOf(KvElement::E4M3);
  static const std::array<float, 256> e5m2 = valuesOf(KvElement::E5M2);
  const KvGeometry& geometry = cache.geometry;
  const void* data = part == KvPart::Keys ? cache.keys : cache.values;
  const auto gather = [&](auto valueAt) {
    const std::int64_t run = geometry.run(part);
    std::int64_t index = geometry.indexOf(part, slot, 0);
    for (std::int64_t first = 0; first < geometry.columns(); first += run) {
      for (std::int64_t i = 0; i < run; ++i) out[first + i] = valueAt(index + i);
      index += geometry.pageSlots * run;
    }
  };
  if (!isFp8(geometry.type)) {
    const FloatType type = kv::floatTypeOf(geometry.type);
    return gather([&](std::int64_t index) { return weightAt(data, type, index); });
  }
  const auto& values = geometry.type == KvElement::E4M3 ? e4m3 : e5m2;
  const float scale = part == KvPart::Keys ? cache.keyScale : cache.valueScale;
  gather([&](std::int64_t i) { return values[static_cast<const std::uint8_t*>(data)[i]] * scale; });
}

float largestOf(KvElement type) { return kv::formatOf(type).largest; }

}  // namespace quantscope
