// The records of ggml's 256-weight types. A part reads: from this byte and bit on, so many bits,
// which are the item's from this bit on, and these strides.

#include <array>

#include "kernels/families/super_blocks/super_blocks.h"

namespace quantscope {
namespace {

Part part(std::int64_t byte, int bit, int width, int shift, std::vector<Stride> strides,
          Range items = Part().items) {
  return {0, 8 * byte + bit, width, shift, std::move(strides), items};
}

Field codes(int bits, std::vector<Part> parts) {
  return {"code", Role::Code, bits, 1, std::move(parts)};
}

Field scale(std::int64_t byte) {
  return {"scale", Role::Scale, 16, 256, {part(byte, 0, 16, 0, {})}};
}

Field offset(std::int64_t byte) {
  return {"offset", Role::Offset, 16, 256, {part(byte, 0, 16, 0, {})}};
}

Field subScales(int bits, int groupSize, std::vector<Part> parts) {
  return {"sub-scale", Role::SubScale, bits, groupSize, std::move(parts)};
}

Field subOffsets(int bits, int groupSize, std::vector<Part> parts) {
  return {"sub-offset", Role::SubOffset, bits, groupSize, std::move(parts)};
}

BlockRecords record(std::int64_t bytes, std::vector<Field> fields) {
  const int codeCount = 1 << fields.front().bits;
  return {{{.name = "blocks", .recordBytes = bytes}}, std::move(fields), codeCount};
}

Part pairsOfBits(std::int64_t byte, int shift) {
  return part(byte, 0, 2, shift, {{32, 8}, {4, 2}, {2, 256}});
}

Part singleBits(std::int64_t byte, int shift) { return part(byte, 0, 1, shift, {{32, 8}, {8, 1}}); }

/// Nibbles in runs: a run's low halves come before its high halves.
Part nibbles(std::int64_t byte, std::int64_t run) {
  return part(byte, 0, 4, 0, {{run, 8}, {2, 4}, {128 / run, 8 * run}});
}

/// Q4_K's and Q5_K's six-bit numbers. The last four groups are split over the spare bits.
std::vector<Part> sixBits(std::int64_t byte, int nibble) {
  return {part(byte, 0, 6, 0, {{4, 8}}, {0, 4}), part(12, nibble, 4, 0, {{4, 8}}, {4, 8}),
          part(byte, 6, 2, 4, {{4, 8}}, {4, 8})};
}

BlockRecords withSixBitGroups(std::int64_t bytes, Field codeField) {
  return record(bytes, {std::move(codeField), scale(0), offset(2), subScales(6, 32, sixBits(4, 0)),
                        subOffsets(6, 32, sixBits(8, 4))});
}

BlockRecords recordsOfKind(SuperBlock kind) {
  switch (kind) {
    case SuperBlock::Q2K:
      return record(84, {codes(2, {pairsOfBits(16, 0)}), scale(80), offset(82),
                         subScales(4, 16, {part(0, 0, 4, 0, {{16, 8}})}),
                         subOffsets(4, 16, {part(0, 4, 4, 0, {{16, 8}})})});
    case SuperBlock::Q3K:
      return record(
          110,
          {codes(3, {pairsOfBits(32, 0), singleBits(0, 2)}), scale(108),
           subScales(6, 16,
                     {part(96, 0, 4, 0, {{8, 8}, {2, 4}}), part(104, 0, 2, 4, {{4, 8}, {4, 2}})})});
    case SuperBlock::Q4K:
      return withSixBitGroups(144, codes(4, {nibbles(16, 32)}));
    case SuperBlock::Q5K:
      return withSixBitGroups(176, codes(5, {nibbles(48, 32), singleBits(16, 4)}));
    case SuperBlock::Q6K:
      return record(210, {codes(6, {nibbles(0, 64), pairsOfBits(128, 4)}), scale(208),
                          subScales(8, 16, {part(192, 0, 8, 0, {{16, 8}})})});
    case SuperBlock::Iq4Xs:
      return record(136,
                    {codes(4, {nibbles(8, 16)}), scale(0),
                     subScales(6, 32, {part(4, 0, 4, 0, {{8, 4}}), part(2, 0, 2, 4, {{8, 2}})})});
  }
  return {};
}

SuperFormat makeSuperFormat(SuperBlock kind) {
  const BlockRecords records = recordsOfKind(kind);
  SuperFormat format{.recordBytes = static_cast<int>(records.planes.front().recordBytes)};
  const auto locate = [](const Field& field, std::int64_t item, BitField* bitFields) {
    for (const Part& part : field.parts) {
      if (!part.items.contains(item)) continue;
      *bitFields++ = {static_cast<std::uint16_t>(part.bitOf(item)),
                      static_cast<std::uint8_t>(part.width), static_cast<std::uint8_t>(part.shift)};
    }
  };
  for (const Field& field : records.fields) {
    if (field.role == Role::Scale) locate(field, 0, &format.scale);
    if (field.role == Role::Offset) locate(field, 0, &format.offset);
    if (field.role == Role::SubScale) {
      format.groupSize = static_cast<int>(field.weightsPerItem);
      format.subLow = format.offset.width > 0 ? 0 : -(1 << (field.bits - 1));
      format.subHigh = format.subLow + (1 << field.bits) - 1;
    }
    for (std::int64_t i = 0; i < 16; ++i) {
      if (field.role == Role::Code) locate(field, i * kRunLength, format.runs[i]);
      if (i * field.weightsPerItem >= kSuperBlockSize) continue;
      if (field.role == Role::SubScale) locate(field, i, format.subScales[i]);
      if (field.role == Role::SubOffset) locate(field, i, format.subOffsets[i]);
    }
  }
  return format;
}

}  // namespace

BlockRecords superBlockRecords(const Scheme& scheme, std::int64_t /*blockSize*/) {
  return recordsOfKind(static_cast<SuperBlock>(scheme.type->kind));
}

const SuperFormat& superFormatOf(const Scheme& scheme) {
  static const SuperFormat none;
  static const auto formats = [] {
    std::array<SuperFormat, static_cast<int>(SuperBlock::Iq4Xs) + 1> all;
    for (std::size_t kind = 0; kind < all.size(); ++kind) {
      all[kind] = makeSuperFormat(static_cast<SuperBlock>(kind));
    }
    return all;
  }();
  return scheme.type->format.packing == Packing::Runs ? formats[scheme.type->kind] : none;
}

}  // namespace quantscope
