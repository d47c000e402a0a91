#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <vector>

#include "kernels/kv/rules.h"
#include "kernels/range.h"

namespace quantscope {
namespace {

constexpr std::int64_t kSliceElements = 1 << 16;

/// Loops of this fixed length are vectorised by the compiler.
constexpr std::int64_t kGroup = 32;

void encodeGroup(const float* values, float scale, const SmallFloat& format, std::uint8_t* codes) {
  std::uint32_t wide[kGroup];
  for (std::int64_t i = 0; i < kGroup; ++i) wide[i] = kv::toFp8(format, values[i] / scale);
  for (std::int64_t i = 0; i < kGroup; ++i) codes[i] = static_cast<std::uint8_t>(wide[i]);
}

template <std::int64_t RunBytes>
void scatter(const std::byte* from, std::int64_t bytes, std::int64_t pageSlots, std::byte* to) {
  for (std::int64_t at = 0; at < bytes; at += RunBytes) {
    std::memcpy(to + at * pageSlots, from + at, RunBytes);
  }
}

/// Writes tokens on one thread.
class TokenWriter {
 public:
  TokenWriter(const KvTokens& tokens, const PagedCache& cache) : tokens_(tokens), cache_(cache) {
    if (tokens.type == cache.geometry.type) return;
    widened_.resize(roundUp(cache.geometry.columns(), kGroup));
    codes_.resize(widened_.size());
  }

  void write(std::int64_t token) {
    const std::int64_t slot = tokens_.slotMapping[token];
    if (slot < 0) return;
    store(stored(tokens_.keys, token * tokens_.keyStride, cache_.keyScale), KvPart::Keys, slot);
    store(stored(tokens_.values, token * tokens_.valueStride, cache_.valueScale), KvPart::Values,
          slot);
  }

 private:
  /// The row from element `first` on, in the cache's type.
  const std::byte* stored(const void* rows, std::int64_t first, float scale) {
    const std::byte* row = static_cast<const std::byte*>(rows) + first * bytesOf(tokens_.type);
    if (codes_.empty()) return row;
    widen({row, kv::floatTypeOf(tokens_.type), cache_.geometry.columns()}, widened_.data());
    const SmallFloat format = kv::formatOf(cache_.geometry.type);
    for (std::size_t at = 0; at < codes_.size(); at += kGroup) {
      encodeGroup(&widened_[at], scale, format, &codes_[at]);
    }
    return reinterpret_cast<const std::byte*>(codes_.data());
  }

  void store(const std::byte* row, KvPart part, std::int64_t slot) const {
    const KvGeometry& geometry = cache_.geometry;
    const int each = bytesOf(geometry.type);
    const std::int64_t bytes = geometry.columns() * each;
    std::byte* to = static_cast<std::byte*>(part == KvPart::Keys ? cache_.keys : cache_.values) +
                    geometry.indexOf(part, slot, 0) * each;
    if (geometry.layout == KvLayout::Flash) {
      std::memcpy(to, row, bytes);
    } else if (part == KvPart::Keys) {
      scatter<16>(row, bytes, geometry.pageSlots, to);
    } else {
      (each == 1 ? scatter<1> : (each == 2 ? scatter<2> : scatter<4>))(row, bytes,
                                                                       geometry.pageSlots, to);
    }
  }

  const KvTokens& tokens_;
  const PagedCache& cache_;
  std::vector<float> widened_;
  std::vector<std::uint8_t> codes_;
};

class CpuKvWriter final : public KvWriter {
 public:
  explicit CpuKvWriter(int threads) : arena_(threads) {}

  void write(const KvTokens& tokens, const PagedCache& cache) override {
    kv::checkShapes(tokens, cache);
    kv::checkSlots(tokens.slotMapping, cache.geometry.slotCount());
    using Tokens = tbb::blocked_range<std::int64_t>;
    const Tokens all(0, std::ssize(tokens.slotMapping),
                     ceilDiv(kSliceElements, cache.geometry.columns()));
    arena_.execute([&] {
      tbb::parallel_for(all, [&](const Tokens& some) {
        TokenWriter writer(tokens, cache);
        for (std::int64_t token = some.begin(); token < some.end(); ++token) writer.write(token);
      });
    });
  }

 private:
  tbb::task_arena arena_;
};

}  // namespace

std::unique_ptr<KvWriter> makeCpuKvWriter(int threads) {
  return std::make_unique<CpuKvWriter>(threads);
}

}  // namespace quantscope
