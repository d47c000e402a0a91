#pragma once

#include "kernels/floats.h"
#include "kernels/kv/paged_cache.h"
#include "kernels/numbers/small_float.h"

// What both writers refuse, and how both round.

namespace quantscope::kv {

/// Checks all but the slots. Throws std::invalid_argument.
void checkShapes(const KvTokens& tokens, const PagedCache& cache);

/// Throws std::invalid_argument for the first token whose slot is beyond the cache or taken.
void checkSlots(std::span<const std::int64_t> slots, std::int64_t capacity);

/// Not for FP8.
constexpr FloatType floatTypeOf(KvElement type) {
  if (type == KvElement::F32) return FloatType::F32;
  return type == KvElement::F16 ? FloatType::F16 : FloatType::BF16;
}

QS_INLINE constexpr SmallFloat formatOf(KvElement type) {
  return smallFloatOf(8, type == KvElement::E4M3 ? 3 : 2);
}

QS_INLINE std::uint32_t toFp8(const SmallFloat& format, float value) {
  float rounded = 0;
  const std::uint32_t code = format.round(fabsf(value), rounded) | (bitsOf(value) >> 31 << 7);
  return (bitsOf(value) & ~kSignBit) > 0x7F800000U ? 0x7FU : code;
}

}  // namespace quantscope::kv
