// The codings of kernels/codec/codec.h on whole vectors. Highway includes this once for each
// instruction set, which is what the toggled guard is for.
#if defined(QUANTSCOPE_SIMD_CODERS) == defined(HWY_TARGET_TOGGLE)
#ifdef QUANTSCOPE_SIMD_CODERS
#undef QUANTSCOPE_SIMD_CODERS
#else
#define QUANTSCOPE_SIMD_CODERS
#endif

#include <hwy/highway.h>

#include "kernels/simd/loops.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;
using Vector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;

HWY_INLINE std::size_t lanes() { return hn::Lanes(Floats()); }
HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE IntVector splat(int value) { return hn::Set(Ints(), value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE Vector asFloats(IntVector bits) { return hn::BitCast(Floats(), bits); }
HWY_INLINE IntVector asInts(Vector values) { return hn::BitCast(Ints(), values); }
HWY_INLINE float sumOf(Vector values) { return hn::GetLane(hn::SumOfLanes(Floats(), values)); }
HWY_INLINE float largestOf(Vector values) { return hn::GetLane(hn::MaxOfLanes(Floats(), values)); }

HWY_INLINE Vector clamped(Vector values, float low, float high) {
  return hn::Min(hn::Max(values, splat(low)), splat(high));
}

HWY_INLINE Vector scaled(Vector level, const Step& step) {
  return hn::Add(hn::Mul(level, splat(step.scale)), splat(step.offset));
}

/// `table[index]` for a table of `size` entries that is padded to whole vectors.
HWY_INLINE Vector lookUp(const float* table, int size, IntVector index) {
  const auto width = static_cast<int>(lanes());
  if (size > 4 * width) return hn::GatherIndex(Floats(), table, index);
  const auto lane = hn::IndicesFromVec(Floats(), hn::And(index, splat(width - 1)));
  Vector found = hn::TableLookupLanes(load(table), lane);
  for (int first = width; first < size; first += width) {
    const auto here = hn::RebindMask(Floats(), hn::Gt(index, splat(first - 1)));
    found = hn::IfThenElse(here, hn::TableLookupLanes(load(table + first), lane), found);
  }
  return found;
}

template <Ties kTies>
struct AffineCoder {
  float low;
  float high;
  int bias;

  HWY_INLINE Vector choose(Vector normalized, IntVector& code) const {
    if (kTies == Ties::Up) {
      const auto shift = static_cast<float>(bias);
      normalized = hn::Sub(hn::Floor(hn::Add(normalized, splat(shift + 0.5F))), splat(shift));
    } else if (kTies == Ties::AwayFromZero) {
      normalized = hn::Trunc(hn::Add(normalized, hn::CopySign(splat(kAlmostHalf), normalized)));
    }
    const Vector sum = hn::Add(clamped(normalized, low, high), splat(kRounder));
    code = hn::Sub(asInts(sum), splat(static_cast<int>(bitsOf(kRounder)) - bias));
    return hn::Sub(sum, splat(kRounder));
  }
};

struct SmallFloatCoder {
  SmallFloat type;

  HWY_INLINE Vector choose(Vector normalized, IntVector& code) const {
    const int dropped = 23 - type.mantissaBits;
    const IntVector smallestNormal = splat(static_cast<int>(type.smallestNormal));
    const Vector magnitude = hn::Min(hn::Abs(normalized), splat(type.largest));
    const IntVector octave = hn::And(hn::Max(asInts(magnitude), smallestNormal), splat(0x7F800000));
    const IntVector rounder = hn::Add(octave, splat(dropped << 23));
    const Vector sum = hn::Add(magnitude, asFloats(rounder));
    const IntVector sign =
        hn::And(hn::BroadcastSignBit(asInts(normalized)), splat(1 << (type.bits - 1)));
    code = hn::Add(hn::Add(hn::Sub(asInts(sum), rounder), sign),
                   hn::ShiftRightSame(hn::Sub(octave, smallestNormal), dropped));
    return hn::CopySignToAbs(hn::Sub(sum, asFloats(rounder)), normalized);
  }
};

template <int kBits>
struct CodebookCoder {
  const SearchTree* tree;

  HWY_INLINE Vector choose(Vector normalized, IntVector& code) const {
    code = splat(0);
#pragma GCC unroll 5
    for (int round = 0; round < kBits; ++round) {
      const float* candidates = tree->thresholds + (1 << round);
      const Vector threshold =
          round == 0 ? splat(*candidates) : lookUp(candidates, 1 << round, code);
      const auto above = hn::RebindMask(Ints(), hn::Gt(normalized, threshold));
      code = hn::Sub(hn::Add(code, code), hn::VecFromMask(Ints(), above));
    }
    return lookUp(tree->levels, 1 << kBits, code);
  }
};

/// Calls `work` with the coder of `codec`, whose ties must go to even.
template <typename Work>
HWY_INLINE void withCoder(const Codec& codec, const SearchTree& tree, const Work& work) {
  if (codec.coding == Coding::Affine) {
    return work(AffineCoder<Ties::ToEven>{codec.low, codec.high, codec.bias});
  }
  if (codec.coding == Coding::SmallFloat) return work(SmallFloatCoder{codec.smallFloat});
  if (codec.bits == 2) return work(CodebookCoder<2>{&tree});
  if (codec.bits == 3) return work(CodebookCoder<3>{&tree});
  if (codec.bits == 4) return work(CodebookCoder<4>{&tree});
  return work(CodebookCoder<5>{&tree});
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
