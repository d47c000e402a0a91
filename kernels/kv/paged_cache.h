#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/numbers/bits.h"

namespace quantscope {

/// With S slots to a page, H heads of D elements, and x elements to 16 bytes:
enum class KvLayout {
  Flash,  ///< Keys and values as [pages, S, H, D].
  Split,  ///< vLLM's older one: keys as [pages, H, D/x, S, x], values as [pages, H, D, S].
};

enum class KvElement { F32, F16, BF16, E4M3, E5M2 };
enum class KvPart { Keys, Values };

QS_INLINE constexpr bool isFp8(KvElement type) {
  return type == KvElement::E4M3 || type == KvElement::E5M2;
}

QS_INLINE constexpr int bytesOf(KvElement type) {
  return isFp8(type) ? 1 : (type == KvElement::F32 ? 4 : 2);
}

/// Where everything lies in a paged cache. A token's column is `head * headSize + element`.
struct KvGeometry {
  KvLayout layout = KvLayout::Flash;
  KvElement type = KvElement::F16;
  std::int64_t pages = 0;
  std::int64_t pageSlots = 16;
  std::int64_t heads = 0;
  std::int64_t headSize = 0;

  QS_INLINE std::int64_t slotCount() const { return pages * pageSlots; }
  QS_INLINE std::int64_t columns() const { return heads * headSize; }

  /// Of the keys, and as many of the values.
  QS_INLINE std::int64_t pageBytes() const { return pageSlots * columns() * bytesOf(type); }
  QS_INLINE std::int64_t bytes() const { return pages * pageBytes(); }

  /// How many of a token's columns lie side by side, which is all that the layouts differ in.
  QS_INLINE std::int64_t run(KvPart part) const {
    if (layout == KvLayout::Flash) return columns();
    return part == KvPart::Keys ? 16 / bytesOf(type) : 1;
  }

  /// In elements from the start of the part.
  QS_INLINE std::int64_t indexOf(KvPart part, std::int64_t slot, std::int64_t column) const {
    const std::int64_t length = run(part);
    return slot / pageSlots * pageSlots * columns() +
           (column / length * pageSlots + slot % pageSlots) * length + column % length;
  }

  struct Cell {
    std::int64_t slot = 0;
    std::int64_t column = 0;
  };

  /// The reverse of indexOf.
  Cell cellAt(KvPart part, std::int64_t index) const;

  bool operator==(const KvGeometry&) const = default;
};

/// Within these the GPU's division is exact.
constexpr float kSmallestKvScale = 0x1p-60F;
constexpr float kLargestKvScale = 0x1p60F;

/// The keys and values of one layer. Not owned.
struct PagedCache {
  KvGeometry geometry;
  void* keys = nullptr;
  void* values = nullptr;
  float keyScale = 1;  ///< FP8 holds key / keyScale. Other types ignore the scales.
  float valueScale = 1;
};

/// Keys and values as [count, heads, headSize], and the slot of each token. Not owned.
struct KvTokens {
  const void* keys = nullptr;
  const void* values = nullptr;
  KvElement type = KvElement::F16;
  std::int64_t keyStride = 0;  ///< In elements from one token to the next, as in a fused QKV.
  std::int64_t valueStride = 0;
  std::span<const std::int64_t> slotMapping;  ///< A negative slot is padding, and not written.
};

/// vLLM's `reshape_and_cache`. Calls return when done, and come from one thread at a time.
class KvWriter {
 public:
  virtual ~KvWriter() = default;

  /// Tokens of the cache's own type are copied, unscaled. Others must go into FP8: they are divided
  /// by the scale in f32, rounded to nearest even and saturated, and NaN becomes 0x7F.
  ///
  /// As with a Backend, each pointer may lie in host or device memory, aligned to its type.
  /// Throws std::invalid_argument, with nothing written, for a slot that is beyond the cache or
  /// given twice, and for shapes, types or scales that do not fit.
  virtual void write(const KvTokens& tokens, const PagedCache& cache) = 0;
};

/// Device::makeKvWriter of the CPU.
std::unique_ptr<KvWriter> makeCpuKvWriter(int threads);

/// Throws std::invalid_argument unless there can be such a cache.
void checkGeometry(const KvGeometry& geometry);

/// What attention reads from a slot of a cache in host memory: one value for each column.
void readSlot(const PagedCache& cache, KvPart part, std::int64_t slot, float* out);

/// The largest finite value of an FP8 type.
float largestOf(KvElement type);

}  // namespace quantscope
