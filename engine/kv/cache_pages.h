#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/kv/capture.h"

namespace quantscope {

constexpr KvPart kKvParts[] = {KvPart::Keys, KvPart::Values};

/// One of each for the keys and the values.
template <typename T>
struct ByPart {
  T keys{};
  T values{};

  T& operator[](KvPart part) { return part == KvPart::Keys ? keys : values; }
  const T& operator[](KvPart part) const { return part == KvPart::Keys ? keys : values; }
  bool operator==(const ByPart&) const = default;
};

/// The kind of cache that captured keys and values are written into.
struct KvSettings {
  KvElement type = KvElement::E4M3;
  KvLayout layout = KvLayout::Flash;
  std::int64_t pageSlots = 16;
  ByPart<std::optional<float>> scales;  ///< For all layers, instead of fitting each its own.
  bool operator==(const KvSettings&) const = default;
};

/// The spelling of the command line. A type's is also that of its KvType and of its scheme.
std::string_view toString(KvElement type);
std::string_view toString(KvLayout layout);
std::string_view toString(KvPart part);

/// Nothing for a KvType that paged caches do not hold.
std::optional<KvElement> kvElementNamed(std::string_view name);

/// Whole pages of one layer's keys or values. Their first slot holds the first of `tokens`.
struct KvPages {
  KvPart part = KvPart::Keys;
  KvGeometry geometry;
  float scale = 1;
  Range tokens;
  std::vector<float> originals;  ///< By token and column.
  std::vector<std::byte> bytes;  ///< Zero in the slots after the last token.

  /// What attention reads from a slot: one value for each column.
  void decode(std::int64_t slot, float* out) const;
};

/// Writes some of a layer's tokens into new pages. Throws FileError or DeviceError.
ByPart<KvPages> writePages(KvWriter& writer, const KvCapture& capture,
                           const KvCapture::Layer& layer, Range tokens, const KvSettings& settings,
                           ByPart<float> scales);

/// One page of the layer at that place in the capture, written on the CPU. Throws FileError, or
/// std::out_of_range where there is no such page.
ByPart<KvPages> writePage(const KvCapture& capture, std::size_t layer, std::int64_t page,
                          const KvSettings& settings, ByPart<float> scales);

}  // namespace quantscope
