#pragma once

#include <tuple>

#include "kernels/codec/codec.h"

// A form pins the choices of a Codec that some schemes have in common, so that the compiler drops
// the branches on them. A scheme that no form fits is still served, by the general code.

namespace quantscope {

struct FormBase {
  static constexpr std::uint32_t kSmallestBlock = 32;  ///< That a GPU's fast kernel takes.

  /// A block is divided by its largest magnitude, so that it lies within ±1 unless that saturates.
  static constexpr bool kWithinOne = false;

  using Piece = std::uint32_t;  ///< To which records of scale and codes are aligned.

  /// A codec with none of the origins' habits.
  QS_INLINE static void plain(Codec& codec, Coding coding, ScaleRule rule, Packing packing) {
    codec.coding = coding;
    codec.rule = rule;
    codec.packing = packing;
    codec.superBlock = SuperBlock::None;
    codec.ties = Ties::ToEven;
    codec.interleaved = codec.unroundedScale = codec.divides = codec.followsGgml = false;
    codec.zeroBlockGetsCodeZero = codec.twosComplement = codec.bigEndianScale = false;
    codec.nested = codec.permutes = false;
  }
};

template <ScaleRule kRule>
struct IntegerForm : FormBase {
  static constexpr Coding kCoding = Coding::Affine;
  QS_INLINE static void pin(Codec& codec) { plain(codec, kCoding, kRule, Packing::BitStream); }
};

struct UniQuantForm : FormBase {
  static constexpr Coding kCoding = Coding::Affine;
  QS_INLINE static void pin(Codec& codec) {
    plain(codec, kCoding, ScaleRule::Magnitude,
          codec.bits == 4 ? Packing::HighNibbleFirst : Packing::BitStream);
    codec.interleaved = codec.divides = codec.bigEndianScale = true;
    codec.scaleType = ScaleType::F32;
  }
};

template <ScaleRule kRule>
struct GgmlForm : FormBase {
  static constexpr Coding kCoding = Coding::Affine;
  using Piece = std::uint16_t;
  QS_INLINE static void pin(Codec& codec) {
    constexpr bool kBytes = kRule == ScaleRule::Magnitude;
    plain(codec, kCoding, kRule, kBytes ? Packing::BitStream : Packing::SplitNibbles);
    codec.ties = kBytes ? Ties::AwayFromZero : Ties::Up;
    codec.bits = kBytes ? 8 : codec.bits == 4 ? 4 : 5;
    codec.interleaved = codec.unroundedScale = codec.followsGgml = true;
    codec.twosComplement = kBytes;
    codec.scaleType = ScaleType::F16;
  }
};

template <bool kUsualScale>
struct KbitForm : FormBase {
  static constexpr Coding kCoding = Coding::Codebook;
  static constexpr bool kWithinOne = true;
  QS_INLINE static void pin(Codec& codec) {
    plain(codec, kCoding, ScaleRule::Magnitude, Packing::BitPlanes);
    codec.unroundedScale = codec.divides = true;
    codec.high = 1;
    if (kUsualScale) codec.scaleType = ScaleType::E4M4;
  }
};

template <bool kNested>
struct BitsandbytesForm : FormBase {
  static constexpr Coding kCoding = Coding::Codebook;
  QS_INLINE static void pin(Codec& codec) {
    const Codec given = codec;
    plain(codec, kCoding, ScaleRule::Magnitude,
          codec.bits == 4 ? Packing::HighNibbleFirst : Packing::BitStream);
    codec.nested = codec.unroundedScale = kNested;
    codec.zeroBlockGetsCodeZero = given.zeroBlockGetsCodeZero;
    codec.permutes = given.permutes;
    codec.high = 1;
  }
};

struct MicroscaledForm : FormBase {
  static constexpr Coding kCoding = Coding::Codebook;
  using Piece = std::uint8_t;
  QS_INLINE static void pin(Codec& codec) {
    const bool interleaved = codec.interleaved;
    plain(codec, kCoding, ScaleRule::Exponent,
          interleaved ? Packing::SplitNibbles : Packing::BitStream);
    codec.interleaved = interleaved;
    codec.permutes = true;
    codec.bits = 4;
    codec.scaleType = ScaleType::E8M0;
  }
};

struct SmallFloatForm : FormBase {
  static constexpr Coding kCoding = Coding::SmallFloat;
  QS_INLINE static void pin(Codec& codec) {
    plain(codec, kCoding, ScaleRule::Magnitude, Packing::BitStream);
  }
};

struct TwoLevelForm : FormBase {
  static constexpr Coding kCoding = Coding::SmallFloat;
  static constexpr std::uint32_t kSmallestBlock = 16;
  QS_INLINE static void pin(Codec& codec) {
    plain(codec, kCoding, ScaleRule::TwoLevel, Packing::BitStream);
    codec.divides = true;
    codec.bits = 4;
    codec.mantissaBits = 1;
    codec.smallFloat = smallFloatOf(codec.bits, codec.mantissaBits);
    codec.high = codec.smallFloat.largest;
    codec.low = -codec.high;
    codec.scaleType = ScaleType::E4M3;
  }
};

/// Whether pinning changes nothing.
template <typename Form>
bool fits(const Codec& codec) {
  const auto choicesOf = [](const Codec& c) {
    return std::tuple(c.coding, c.rule, c.packing, c.superBlock, c.ties, c.interleaved,
                      c.unroundedScale, c.divides, c.followsGgml, c.zeroBlockGetsCodeZero,
                      c.twosComplement, c.bigEndianScale, c.nested, c.permutes, c.bits, c.scaleType,
                      c.high, c.mantissaBits);
  };
  Codec pinned = codec;
  Form::pin(pinned);
  return choicesOf(pinned) == choicesOf(codec);
}

/// Calls `use` with the form that fits. False if there is none.
template <typename Use>
bool withForm(const Codec& codec, const Use& use) {
  const auto tryEach = [&](auto... forms) {
    return ((fits<decltype(forms)>(codec) && (use(forms), true)) || ...);
  };
  return tryEach(IntegerForm<ScaleRule::SignedPeak>(), IntegerForm<ScaleRule::Span>(),
                 UniQuantForm(), GgmlForm<ScaleRule::SignedPeak>(), GgmlForm<ScaleRule::Span>(),
                 GgmlForm<ScaleRule::Magnitude>(), KbitForm<true>(), KbitForm<false>(),
                 BitsandbytesForm<false>(), BitsandbytesForm<true>(), MicroscaledForm(),
                 SmallFloatForm(), TwoLevelForm());
}

}  // namespace quantscope
