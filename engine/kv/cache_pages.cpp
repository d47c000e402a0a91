#include "engine/kv/cache_pages.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "engine/errors.h"
#include "kernels/device.h"
#include "kernels/kv/rules.h"

namespace quantscope {
namespace {

/// In the order of KvElement.
constexpr std::string_view kElementNames[] = {"f32", "f16", "bf16", "fp8_e4m3", "fp8_e5m2"};

/// Pages whose tokens are read, and that are still to be written.
KvPages emptyPages(const KvCapture& capture, const KvCapture::Layer& layer, KvPart part,
                   Range tokens, const KvSettings& settings, float scale) {
  const KvCapture::Part& source = layer.part(part);
  const KvGeometry geometry{
      settings.layout,    settings.type, ceilDiv(tokens.size(), settings.pageSlots),
      settings.pageSlots, source.heads,  source.headSize};
  try {
    checkGeometry(geometry);
  } catch (const std::invalid_argument& error) {
    throw FileError(capture.path(), error.what());
  }
  return {part,
          geometry,
          scale,
          tokens,
          capture.read(source, tokens),
          std::vector<std::byte>(geometry.bytes())};
}

/// As a model would hand them over: in the cache's own type, unless that is FP8.
std::vector<float> inputOf(const KvPages& pages) {
  std::vector<float> input = pages.originals;
  const KvElement type = pages.geometry.type;
  if (!isFp8(type)) narrow(pages.originals, kv::floatTypeOf(type), input.data());
  return input;
}

void write(KvWriter& writer, KvPages& keys, KvPages& values) {
  const KvGeometry& geometry = keys.geometry;
  std::vector<std::int64_t> slots(keys.tokens.size());
  std::iota(slots.begin(), slots.end(), 0);
  writer.write({inputOf(keys).data(), inputOf(values).data(),
                isFp8(geometry.type) ? KvElement::F32 : geometry.type, geometry.columns(),
                geometry.columns(), slots},
               {geometry, keys.bytes.data(), values.bytes.data(), keys.scale, values.scale});
}

}  // namespace

std::string_view toString(KvElement type) { return kElementNames[static_cast<int>(type)]; }
std::string_view toString(KvLayout layout) { return layout == KvLayout::Flash ? "flash" : "split"; }
std::string_view toString(KvPart part) { return part == KvPart::Keys ? "keys" : "values"; }

std::optional<KvElement> kvElementNamed(std::string_view name) {
  const auto* found = std::ranges::find(kElementNames, name);
  if (found == std::end(kElementNames)) return std::nullopt;
  return static_cast<KvElement>(found - kElementNames);
}

void KvPages::decode(std::int64_t slot, float* out) const {
  auto* data = const_cast<std::byte*>(bytes.data());
  readSlot({geometry, data, data, scale, scale}, part, slot, out);
}

ByPart<KvPages> writePages(KvWriter& writer, const KvCapture& capture,
                           const KvCapture::Layer& layer, Range tokens, const KvSettings& settings,
                           ByPart<float> scales) {
  ByPart<KvPages> pages;
  for (const KvPart part : kKvParts) {
    pages[part] = emptyPages(capture, layer, part, tokens, settings, scales[part]);
  }
  if (pages.keys.geometry == pages.values.geometry) {
    write(writer, pages.keys, pages.values);
  } else {
    // The kernel takes keys and values of one shape, so each goes with a copy of itself.
    KvPages twin = pages.keys;
    write(writer, pages.keys, twin);
    twin = pages.values;
    write(writer, twin, pages.values);
  }
  return pages;
}

ByPart<KvPages> writePage(const KvCapture& capture, std::size_t layer, std::int64_t page,
                          const KvSettings& settings, ByPart<float> scales) {
  const KvCapture::Layer& source = capture.layers().at(layer);
  const std::int64_t pages = ceilDiv(source.tokens, settings.pageSlots);
  if (page < 0 || page >= pages) {
    throw std::out_of_range(
        fmt::format("layer {} has the pages 0 to {}, not {}", source.number, pages - 1, page));
  }
  const std::int64_t first = page * settings.pageSlots;
  return writePages(*makeCpuDevice(1)->makeKvWriter(), capture, source,
                    {first, std::min(first + settings.pageSlots, source.tokens)}, settings, scales);
}

}  // namespace quantscope
