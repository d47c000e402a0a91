#include "kernels/floats.h"

#include <algorithm>

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/floats.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantscope::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void widenHalves(const Weights& weights, float* out) {
  const hn::CappedTag<float, 16> floats;
  const hn::RebindToSigned<decltype(floats)> ints;
  const hn::Rebind<std::uint16_t, decltype(floats)> halves;
  const hn::Rebind<hwy::float16_t, decltype(floats)> floats16;
  const auto* in = static_cast<const std::uint16_t*>(weights.data);
  const bool isHalf = weights.type == FloatType::F16;
  const std::int64_t count = weights.count;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(floats));
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto stored = hn::LoadU(halves, in + i);
    const auto bits = hn::PromoteTo(ints, stored);
    auto wide = hn::ShiftLeft<16>(bits);
    if (isHalf) {
      // Highway's portable conversion knows no NaN or Inf.
      const auto special = hn::Eq(hn::And(bits, hn::Set(ints, 0x7C00)), hn::Set(ints, 0x7C00));
      const auto sign = hn::And(wide, hn::Set(ints, INT32_MIN));
      const auto rest = hn::Or(hn::ShiftLeft<13>(bits), hn::Set(ints, 0x7F800000));
      const auto finite = hn::PromoteTo(floats, hn::BitCast(floats16, stored));
      wide = hn::IfThenElse(special, hn::Or(sign, rest), hn::BitCast(ints, finite));
    }
    hn::StoreU(hn::BitCast(floats, wide), floats, out + i);
  }
  for (; i < count; ++i) out[i] = weightAt(in, weights.type, i);
}

}  // namespace quantscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope {

HWY_EXPORT(widenHalves);

void widen(const Weights& weights, float* out) {
  if (weights.type != FloatType::F32) return HWY_DYNAMIC_DISPATCH(widenHalves)(weights, out);
  std::copy_n(static_cast<const float*>(weights.data), weights.count, out);
}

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
      clipped += rounded.status == ScaleStatus::TooLarge ? 1 : 0;
    }
    const auto stored = static_cast<std::uint16_t>(bits);
    std::memcpy(static_cast<char*>(out) + 2 * i, &stored, sizeof stored);
  }
  return clipped;
}

}  // namespace quantscope
#endif
