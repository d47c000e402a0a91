#include "kernels/floats.h"

#include "kernels/codec/scale_types.h"
#include "kernels/simd/loops.h"

namespace quantscope {

std::int64_t narrow(std::span<const float> values, FloatType type, void* out) {
  if (type == FloatType::F32) {
    if (!values.empty()) std::memcpy(out, values.data(), values.size_bytes());
    return 0;
  }
  const ScaleType target = type == FloatType::F16 ? ScaleType::F16 : ScaleType::BF16;
  const std::uint32_t infinity = type == FloatType::F16 ? 0x7C00U : 0x7F80U;
  std::int64_t clipped = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float value = values[i];
    std::uint32_t bits =
        (std::signbit(value) ? 0x8000U : 0U) | (std::isnan(value) ? 0x7FFFU : infinity);
    if (isFinite(value)) {
      const StoredScale rounded = roundScale(target, value);
      bits = rounded.bits;
      clipped += rounded.fate == Fate::TooLarge ? 1 : 0;
    }
    const auto stored = static_cast<std::uint16_t>(bits);
    std::memcpy(static_cast<char*>(out) + 2 * i, &stored, sizeof stored);
  }
  return clipped;
}

void widen(const Weights& weights, float* out) { simd::loops().widen(weights, out); }

}  // namespace quantscope
