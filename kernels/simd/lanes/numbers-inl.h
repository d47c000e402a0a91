// numbers/bits.h and numbers/scale_types.h with one number in each lane.
#if defined(QUANTSCOPE_SIMD_LANE_NUMBERS) == defined(HWY_TARGET_TOGGLE)
#ifdef QUANTSCOPE_SIMD_LANE_NUMBERS
#undef QUANTSCOPE_SIMD_LANE_NUMBERS
#else
#define QUANTSCOPE_SIMD_LANE_NUMBERS
#endif

#include <hwy/highway.h>

#include "kernels/simd/coders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

using Mask = hn::Mask<Floats>;

HWY_INLINE IntVector load(const std::int32_t* from) { return hn::LoadU(Ints(), from); }
HWY_INLINE void store(Vector values, float* to) { hn::StoreU(values, Floats(), to); }
HWY_INLINE void store(IntVector values, std::int32_t* to) { hn::StoreU(values, Ints(), to); }

HWY_INLINE Mask below(IntVector values, int limit) {
  return hn::RebindMask(Floats(), values < splat(limit));
}

HWY_INLINE Vector pick(Mask where, Vector yes, Vector no) { return hn::IfThenElse(where, yes, no); }
HWY_INLINE IntVector pick(Mask where, IntVector yes, IntVector no) {
  return hn::IfThenElse(hn::RebindMask(Ints(), where), yes, no);
}

// Not Min and Max, for which processors differ on zeros and NaN.
HWY_INLINE Vector lesserOf(Vector a, Vector b) { return pick(a < b, a, b); }
HWY_INLINE Vector greaterOf(Vector a, Vector b) { return pick(a > b, a, b); }
HWY_INLINE Vector within(Vector values, float limit) {
  return lesserOf(greaterOf(values, splat(-limit)), splat(limit));
}

HWY_INLINE IntVector clamped(IntVector values, int low, int high) {
  return hn::Min(hn::Max(values, splat(low)), splat(high));
}

HWY_INLINE Mask isZero(Vector values) { return values == splat(0.0F); }
HWY_INLINE Vector negated(Vector values) { return values ^ splat(-0.0F); }

/// Of numbers below 2^22.
HWY_INLINE IntVector nearestInts(Vector values) {
  return asInts(values + splat(kRounder)) - asInts(splat(kRounder));
}

HWY_INLINE Vector halvesToFloats(IntVector halves) {
  const IntVector sign = hn::ShiftLeft<16>(halves & splat(0x8000));
  const IntVector magnitude = halves & splat(0x7FFF);
  const Vector subnormal = hn::ConvertTo(Floats(), magnitude) * splat(0x1p-24F);
  const IntVector rebias =
      pick(below(magnitude, 0x7C00), splat(kHalfRebias), splat(2 * kHalfRebias));
  const IntVector normal = hn::ShiftLeft<13>(magnitude) + rebias;
  return asFloats(sign | pick(below(magnitude, 0x400), asInts(subnormal), normal));
}

/// Drops `kDropped` bits, to nearest even.
template <int kDropped>
HWY_INLINE IntVector roundedShift(IntVector bits) {
  const IntVector odd = hn::ShiftRight<kDropped>(bits) & splat(1);
  return hn::ShiftRight<kDropped>(bits + splat((1 << (kDropped - 1)) - 1) + odd);
}

HWY_INLINE IntVector floatsToHalves(Vector values) {
  const IntVector sign = hn::ShiftRight<16>(asInts(values)) & splat(0x8000);
  const Vector magnitude = hn::Abs(values);
  const IntVector subnormal = asInts(magnitude + splat(0.5F)) - asInts(splat(0.5F));
  const IntVector normal = roundedShift<13>(asInts(magnitude) - splat(kHalfRebias));
  return sign | pick(magnitude < splat(0x1p-14F), subnormal, normal);
}

HWY_INLINE IntVector floatsToE4M4(Vector magnitude) {
  const IntVector subnormal = nearestInts(lesserOf(magnitude * splat(0x1p14F), splat(15.0F)));
  const IntVector bits = asInts(magnitude) - splat(kE4M4Rebias);
  const IntVector normal = hn::Min(roundedShift<19>(bits), hn::ShiftRight<19>(bits) | splat(15));
  return pick(magnitude < splat(0x1p-10F), subnormal,
              pick(magnitude < splat(kE4M4Overflow), normal, splat(0xFF)));
}

/// scaleValue, for the types of plain scales.
HWY_INLINE Vector scaleValues(ScaleType type, IntVector bits) {
  if (type == ScaleType::F16) return halvesToFloats(bits);
  if (type == ScaleType::BF16) return asFloats(hn::ShiftLeft<16>(bits));
  if (type == ScaleType::F32) return asFloats(bits);
  return pick(below(bits, 16), hn::ConvertTo(Floats(), bits) * splat(0x1p-14F),
              asFloats(hn::ShiftLeft<19>(bits) + splat(kE4M4Rebias)));
}

/// The bits of roundScale, for the same types.
HWY_INLINE IntVector roundScales(ScaleType type, Vector wanted) {
  if (type == ScaleType::F16) return floatsToHalves(within(wanted, kLargestHalf));
  if (type == ScaleType::F32) return asInts(within(wanted, FLT_MAX));
  if (type == ScaleType::E4M4) return floatsToE4M4(hn::Abs(wanted));
  return roundedShift<16>(asInts(within(wanted, kLargestBfloat))) & splat(0xFFFF);
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
