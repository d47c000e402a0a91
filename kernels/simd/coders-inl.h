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

/// Adds 1 in the lanes of `mask`, in one instruction with mask registers or without.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> countedUp(Tag tag, hn::Vec<Tag> counts, hn::Mask<Tag> mask) {
  if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) {
    return hn::IfThenElse(mask, hn::Add(counts, hn::Set(tag, 1)), counts);
  }
  return hn::Sub(counts, hn::VecFromMask(tag, mask));
}

/// `table[index]` for a table of `size` entries that is padded to whole vectors.
HWY_INLINE Vector lookUp(const float* table, int size, IntVector index) {
  const auto width = static_cast<int>(lanes());
  if (size > 4 * width) return hn::GatherIndex(Floats(), table, index);
  if (size <= width) return hn::TableLookupLanes(load(table), hn::IndicesFromVec(Floats(), index));
  const auto lane = hn::IndicesFromVec(Floats(), hn::And(index, splat(width - 1)));
  Vector found = hn::TableLookupLanes(load(table), lane);
  for (int first = width; first < size; first += width) {
    const auto here = hn::RebindMask(Floats(), hn::Gt(index, splat(first - 1)));
    found = hn::IfThenElse(here, hn::TableLookupLanes(load(table + first), lane), found);
  }
  return found;
}

// A coder's `choose` gives the nearest level, and its rank in the low bits of `code`. `nearest`
// gives the level alone, and may differ in the sign of a zero.

template <Ties kTies>
struct AffineCoder {
  float low;  ///< Where ties go up, these two count from the lowest rank.
  float high;
  float raise;    ///< The bias and a half.
  float rounder;  ///< kRounder and the bias, which is even and so moves no tie.

  static AffineCoder of(const Codec& codec, const SearchTree& /*tree*/) {
    const auto bias = static_cast<float>(codec.bias);
    const float shift = kTies == Ties::Up ? bias : 0;
    return {codec.low + shift, codec.high + shift, bias + 0.5F, kRounder + bias};
  }

  HWY_INLINE Vector choose(Vector normalized, IntVector& code) const {
    if (kTies == Ties::Up) {
      normalized = hn::Floor(hn::Add(normalized, splat(raise)));
    } else if (kTies == Ties::AwayFromZero) {
      normalized = hn::Trunc(hn::Add(normalized, hn::CopySign(splat(kAlmostHalf), normalized)));
    }
    const Vector sum =
        hn::Add(clamped(normalized, low, high), splat(kTies == Ties::Up ? kRounder : rounder));
    code = asInts(sum);
    return hn::Sub(sum, splat(rounder));
  }

  HWY_INLINE Vector nearest(Vector normalized) const {
    static_assert(kTies == Ties::ToEven);
    // One instruction fewer, where Highway does not have to emulate it.
    if (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) return hn::Round(clamped(normalized, low, high));
    IntVector unused;
    return choose(normalized, unused);
  }
};

struct SmallFloatCoder {
  SmallFloat type;

  static SmallFloatCoder of(const Codec& codec, const SearchTree& /*tree*/) {
    return {codec.smallFloat};
  }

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

  HWY_INLINE Vector nearest(Vector normalized) const {
    IntVector unused;
    return choose(normalized, unused);
  }
};

template <int kBits>
struct CodebookCoder {
  const SearchTree* tree;

  static CodebookCoder of(const Codec& /*codec*/, const SearchTree& tree) { return {&tree}; }

  HWY_INLINE Vector choose(Vector normalized, IntVector& code) const {
    // Each round waits for the last, so the second is spared the look-up.
    const float* thresholds = tree->thresholds;
    auto above = hn::Gt(normalized, splat(thresholds[1]));
    code = hn::IfThenElseZero(hn::RebindMask(Ints(), above), splat(1));
#pragma GCC unroll 4
    for (int round = 1; round < kBits; ++round) {
      above = hn::Gt(normalized,
                     round == 1 ? hn::IfThenElse(above, splat(thresholds[3]), splat(thresholds[2]))
                                : lookUp(thresholds + (1 << round), 1 << round, code));
      code = countedUp(Ints(), hn::Add(code, code), hn::RebindMask(Ints(), above));
    }
    return lookUp(tree->levels, 1 << kBits, code);
  }

  HWY_INLINE Vector nearest(Vector normalized) const {
    IntVector unused;
    return choose(normalized, unused);
  }
};

/// Calls `work` with the coder of `codec`, whose ties must go to even.
template <typename Work>
HWY_INLINE void withCoder(const Codec& codec, const SearchTree& tree, const Work& work) {
  if (codec.coding == Coding::Affine) return work(AffineCoder<Ties::ToEven>::of(codec, tree));
  if (codec.coding == Coding::SmallFloat) return work(SmallFloatCoder::of(codec, tree));
  if (codec.bits <= 2) return work(CodebookCoder<2>::of(codec, tree));
  if (codec.bits == 3) return work(CodebookCoder<3>::of(codec, tree));
  if (codec.bits == 4) return work(CodebookCoder<4>::of(codec, tree));
  return work(CodebookCoder<5>::of(codec, tree));
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
