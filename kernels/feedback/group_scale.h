#pragma once

#include "kernels/feedback/code_map.h"

namespace quantscope {

/// What the weights of one group decode with, and the bits that say so.
struct GroupScale {
  float scale = 0;
  float offset = -0.0F;
  std::uint32_t scaleBits = 0;
  std::uint32_t offsetBits = 0;
};

/// Changes the finest scale of one weight. A super-block's and a tensor's own scales stay.
class ScaleStore {
 public:
  QS_INLINE ScaleStore(const CodeMap& map, const StoredWeight& stored) : map_(map), at_(stored) {
    if (isSuper()) {
      unit_ = {halfToFloat(map.super.scale.read(stored.record)),
               halfToFloat(map.super.offset.read(stored.record))};
    } else if (map.codec.rule == ScaleRule::TwoLevel) {
      unit_.scale = floatOf(loadNumber(map.grid.factor, 4));
    }
  }

  QS_INLINE GroupScale nearest(const Line& wanted) const {
    if (isSuper()) {
      const int scale = stepsOf(wanted.scale, unit_.scale, map_.super.subLow);
      const int offset = stepsOf(-wanted.offset, unit_.offset, 0);
      return {unit_.scale * static_cast<float>(scale), -(unit_.offset * static_cast<float>(offset)),
              map_.super.subScaleBits(scale), static_cast<std::uint32_t>(offset)};
    }
    const StoredScale scale = roundScale(map_.codec.scaleType, wanted.scale * unit_.scale);
    if (!map_.codec.hasOffset()) return {scale.value / unit_.scale, -0.0F, scale.bits};
    const StoredScale offset = roundScale(map_.codec.scaleType, wanted.offset);
    return {scale.value, offset.value, scale.bits, offset.bits};
  }

  /// Calls `flip(byte, bits)`, as CodeMap::change does.
  template <typename Flip>
  QS_INLINE void write(const GroupScale& chosen, const Flip& flip) const {
    const bool hasOffset = map_.codec.hasOffset();
    if (isSuper()) {
      const std::uint32_t group = at_.item / map_.super.groupSize;
      for (int part = 0; part < 2; ++part) {
        replace(map_.super.subScales[group][part], chosen.scaleBits, flip);
        if (hasOffset) replace(map_.super.subOffsets[group][part], chosen.offsetBits, flip);
      }
      return;
    }
    replace(map_.grid.scales, chosen.scaleBits, flip);
    if (hasOffset) replace(map_.grid.offsets, chosen.offsetBits, flip);
  }

 private:
  QS_INLINE bool isSuper() const { return map_.codec.packing == Packing::Runs; }

  QS_INLINE int stepsOf(float value, float step, int least) const {
    const float steps = step == 0 ? 0 : value / step;
    return static_cast<int>(roundToEven(
        clampTo(steps, static_cast<float>(least), static_cast<float>(map_.super.subHigh))));
  }

  template <typename Flip>
  QS_INLINE static void flipAll(std::byte* first, std::uint32_t bits, const Flip& flip) {
    for (; bits != 0; bits >>= 8, ++first) flip(first, bits & 0xFFU);
  }

  template <typename Flip>
  QS_INLINE void replace(const BitField& field, std::uint32_t value, const Flip& flip) const {
    const std::uint32_t changed = (field.read(at_.record) ^ value) >> field.shift & field.mask();
    flipAll(at_.record + field.bit / 8, changed << field.bit % 8, flip);
  }

  template <typename Flip>
  QS_INLINE void replace(const FieldLocation& field, std::uint32_t value, const Flip& flip) const {
    std::byte* first = field.at(at_.row, at_.blockInRow);
    if (map_.codec.bigEndianScale) value = swapBytes(value);
    flipAll(first, loadNumber(first, scaleBytesOf(map_.codec)) ^ value, flip);
  }

  const CodeMap& map_;
  StoredWeight at_;
  Line unit_{1};  ///< A super-block's two steps, or the factor of two-level scales.
};

}  // namespace quantscope
