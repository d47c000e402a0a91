#pragma once

#include "kernels/codec/codec.h"

// A variant fixes the choices of a Codec that some schemes have in common, so that the compiler
// drops the branches on them. A scheme that no variant fits is still served, by the general code.

namespace quantscope {

struct VariantBase {
  static constexpr std::uint32_t kSmallestBlock = 32;  ///< That a GPU's fast kernel takes.

  /// A block is divided by its largest magnitude, so that it lies within ±1 unless that saturates.
  static constexpr bool kWithinOne = false;

  using Piece = std::uint32_t;  ///< To which records of scale and codes are aligned.

  /// A codec with none of the upstream conventions.
  QS_INLINE static void plain(Codec& codec, Coding coding, ScaleRule rule, Packing packing) {
    static_cast<Format&>(codec) = Format{
        coding, rule, packing, Ties::ToEven, codec.levels, ScaleType::None, codec.mantissaBits};
    codec.nested = codec.permutes = false;
  }
};

template <ScaleRule kRule>
struct IntegerVariant : VariantBase {
  static constexpr Coding kCoding = Coding::Affine;
  QS_INLINE static void specialize(Codec& codec) {
    plain(codec, kCoding, kRule, Packing::BitStream);
  }
};

struct UniQuantVariant : VariantBase {
  static constexpr Coding kCoding = Coding::Affine;
  QS_INLINE static void specialize(Codec& codec) {
    plain(codec, kCoding, ScaleRule::Magnitude,
          codec.bits == 4 ? Packing::HighNibbleFirst : Packing::BitStream);
    codec.interleaved = codec.divides = codec.bigEndianScale = true;
    codec.scaleType = ScaleType::F32;
  }
};

template <ScaleRule kRule>
struct GgmlVariant : VariantBase {
  static constexpr Coding kCoding = Coding::Affine;
  using Piece = std::uint16_t;
  QS_INLINE static void specialize(Codec& codec) {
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
struct KbitVariant : VariantBase {
  static constexpr Coding kCoding = Coding::Codebook;
  static constexpr bool kWithinOne = true;
  QS_INLINE static void specialize(Codec& codec) {
    plain(codec, kCoding, ScaleRule::Magnitude, Packing::BitPlanes);
    codec.unroundedScale = codec.divides = true;
    codec.high = 1;
    if (kUsualScale) codec.scaleType = ScaleType::E4M4;
  }
};

template <bool kNested>
struct BitsandbytesVariant : VariantBase {
  static constexpr Coding kCoding = Coding::Codebook;
  QS_INLINE static void specialize(Codec& codec) {
    const Codec given = codec;
    plain(codec, kCoding, ScaleRule::Magnitude,
          codec.bits == 4 ? Packing::HighNibbleFirst : Packing::BitStream);
    codec.nested = codec.unroundedScale = kNested;
    codec.zeroBlockGetsCodeZero = given.zeroBlockGetsCodeZero;
    codec.permutes = given.permutes;
    codec.high = 1;
  }
};

struct MicroscaledVariant : VariantBase {
  static constexpr Coding kCoding = Coding::Codebook;
  using Piece = std::uint8_t;
  QS_INLINE static void specialize(Codec& codec) {
    const bool interleaved = codec.interleaved;
    plain(codec, kCoding, ScaleRule::Exponent,
          interleaved ? Packing::SplitNibbles : Packing::BitStream);
    codec.interleaved = interleaved;
    codec.permutes = true;
    codec.bits = 4;
    codec.scaleType = ScaleType::E8M0;
  }
};

struct SmallFloatVariant : VariantBase {
  static constexpr Coding kCoding = Coding::SmallFloat;
  QS_INLINE static void specialize(Codec& codec) {
    plain(codec, kCoding, ScaleRule::Magnitude, Packing::BitStream);
  }
};

struct TwoLevelVariant : VariantBase {
  static constexpr Coding kCoding = Coding::SmallFloat;
  static constexpr std::uint32_t kSmallestBlock = 16;
  QS_INLINE static void specialize(Codec& codec) {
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

template <typename Variant>
bool fits(const Codec& codec) {
  Codec specialized = codec;
  Variant::specialize(specialized);
  return specialized == codec;
}

/// Calls `use` with the first of these variants that fits. False if there is none.
template <typename... Variants, typename Use>
bool withOneOf(const Codec& codec, const Use& use) {
  return ((fits<Variants>(codec) && (use(Variants()), true)) || ...);
}

template <typename Use>
bool withVariant(const Codec& codec, const Use& use) {
  return withOneOf<IntegerVariant<ScaleRule::SignedPeak>, IntegerVariant<ScaleRule::Span>,
                   UniQuantVariant, GgmlVariant<ScaleRule::SignedPeak>,
                   GgmlVariant<ScaleRule::Span>, GgmlVariant<ScaleRule::Magnitude>,
                   KbitVariant<true>, KbitVariant<false>, BitsandbytesVariant<false>,
                   BitsandbytesVariant<true>, MicroscaledVariant, SmallFloatVariant,
                   TwoLevelVariant>(codec, use);
}

}  // namespace quantscope
