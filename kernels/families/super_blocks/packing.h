#pragma once

#include <algorithm>

#include "kernels/codec/packing.h"
#include "kernels/families/super_blocks/search.h"

// Whole records from and to one code in each byte, for the CPU's fast path.

namespace quantscope {

inline void putBits(const BitField bitField, std::uint32_t value, std::byte* record) {
  if (bitField.width == 0) return;
  const std::uint32_t bits = (value >> bitField.shift & bitField.mask()) << (bitField.bit % 8);
  record[bitField.bit / 8] |= static_cast<std::byte>(bits);
  if (bitField.width > 8) record[bitField.bit / 8 + 1] |= static_cast<std::byte>(bits >> 8);
}

inline void packSuperBlock(const SuperFormat& format, const SuperChoice& choice,
                           const std::uint8_t* codes, std::byte* record) {
  std::fill_n(record, format.recordBytes, std::byte{0});
  putBits(format.scale, choice.super.scale.bits, record);
  putBits(format.offset, choice.super.offset.bits, record);
  for (int group = 0, groups = format.groups(); group < groups; ++group) {
    const SubScale sub = choice.subs[group];
    for (const BitField& bitField : format.subScales[group])
      putBits(bitField, format.subScaleBits(sub.scale), record);
    if (format.offset.width == 0) continue;
    for (const BitField& bitField : format.subOffsets[group]) putBits(bitField, sub.offset, record);
  }
  static_assert(sizeof(Sixteen) == kRunLength);
  for (int i = 0; i < kSuperBlockSize; i += kRunLength) {
    for (const BitField bitField : format.runs[i / kRunLength]) {
      if (bitField.width == 0) continue;
      std::byte* out = record + bitField.bit / 8;
      const Sixteen bits = loadSixteen(codes + i) >> bitField.shift & bitField.mask() * kEachByte;
      storeSixteen(out, loadSixteen(out) | bits << (bitField.bit % 8));
    }
  }
}

inline void unpackSuperBlock(const SuperFormat& format, const std::byte* record,
                             std::uint8_t* codes) {
  for (int i = 0; i < kSuperBlockSize; i += 8) {
    std::uint64_t word = 0;
    for (const BitField& bitField : format.runs[i / kRunLength]) {
      const std::uint64_t stored = loadEight(record + bitField.bit / 8 + i % kRunLength);
      word |= (stored >> (bitField.bit % 8) & bitField.mask() * kEachByte) << bitField.shift;
    }
    storeEight(codes + i, word);
  }
}

}  // namespace quantscope
