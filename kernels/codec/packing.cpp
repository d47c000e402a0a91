#include "kernels/codec/packing.h"

#include <algorithm>
#include <array>

#include "kernels/codec/record_codes.h"

namespace quantscope {
namespace {

constexpr std::uint64_t lowBits(int count) { return (std::uint64_t{1} << count) - 1; }

template <int kBits>
constexpr std::uint64_t squeeze(std::uint64_t word) {
  word = (word & 0x00FF00FF00FF00FF) | (word & 0xFF00FF00FF00FF00) >> (8 - kBits);
  word = (word & 0x0000FFFF0000FFFF) | (word & 0xFFFF0000FFFF0000) >> (16 - 2 * kBits);
  return (word & 0x00000000FFFFFFFF) | (word & 0xFFFFFFFF00000000) >> (32 - 4 * kBits);
}

template <int kBits>
constexpr std::uint64_t spread(std::uint64_t word) {
  constexpr std::uint64_t kFours = lowBits(4 * kBits);
  constexpr std::uint64_t kPairs = lowBits(2 * kBits) * 0x0000000100000001;
  constexpr std::uint64_t kOnes = lowBits(kBits) * 0x0001000100010001;
  word = (word & kFours) | (word >> (4 * kBits) & kFours) << 32;
  word = (word & kPairs) | (word >> (2 * kBits) & kPairs) << 16;
  return (word & kOnes) | (word >> kBits & kOnes) << 8;
}

template <int kBits>
void packStream(const std::uint8_t* codes, std::size_t count, std::byte* out) {
  for (; count >= 8; count -= 8, codes += 8, out += kBits) {
    const std::uint64_t word = squeeze<kBits>(loadEight(codes));
    std::memcpy(out, &word, kBits);
  }
  if (count == 0) return;
  const std::uint64_t word =
      squeeze<kBits>(loadEight(codes) & lowBits(8 * static_cast<int>(count)));
  std::memcpy(out, &word, (count * kBits + 7) / 8);
}

template <int kBits>
void unpackStream(const std::byte* packed, std::size_t count, std::uint8_t* codes) {
  for (std::size_t i = 0; i < count; i += 8, packed += kBits) {
    std::uint64_t word = 0;
    if (count - i >= 8) {
      std::memcpy(&word, packed, kBits);
    } else {
      std::memcpy(&word, packed, ((count - i) * kBits + 7) / 8);
    }
    storeEight(codes + i, spread<kBits>(word));
  }
}

/// The product gathers the lowest bit of each byte in the top byte.
std::byte lowestBits(std::uint64_t word) {
  return static_cast<std::byte>((word & kEachByte) * 0x0102040810204080 >> 56);
}

void packPlanes(int bits, const std::uint8_t* codes, std::size_t count, std::byte* out) {
  for (std::size_t first = 0; first < count; first += 32) {
    for (int plane = 0; plane < bits; ++plane) {
      for (std::size_t i = first; i < first + 32; i += 8) {
        *out++ = lowestBits(loadEight(codes + i) >> plane);
      }
    }
  }
}

void unpackPlanes(int bits, const std::byte* packed, std::size_t count, std::uint8_t* codes) {
  for (std::size_t first = 0; first < count; first += 32, packed += std::ptrdiff_t{4} * bits) {
    for (std::size_t eighth = 0; eighth < 4; ++eighth) {
      std::uint64_t word = 0;
      for (int plane = 0; plane < bits; ++plane) {
        const auto ones = std::to_integer<std::uint64_t>(packed[eighth + std::size_t{4} * plane]);
        word |= spread<1>(ones) << plane;
      }
      storeEight(codes + first + 8 * eighth, word);
    }
  }
}

constexpr std::uint64_t kLowNibbles = 0x0F * kEachByte;

void packHighFirst(const std::uint8_t* codes, std::size_t count, std::byte* out) {
  for (; count >= 8; count -= 8, codes += 8, out += 4) {
    const auto word = static_cast<std::uint32_t>(squeeze<4>(loadEight(codes)));
    storeNumber(out, (word & 0x0F0F0F0FU) << 4 | (word >> 4 & 0x0F0F0F0FU), 4);
  }
  for (std::size_t i = 0; i < count; i += 2)
    *out++ = static_cast<std::byte>(codes[i] << 4 | codes[i + 1]);
}

void unpackHighFirst(const std::byte* packed, std::size_t count, std::uint8_t* codes) {
  unpackStream<4>(packed, count + count % 2, codes);
  for (std::size_t i = 0; i < count; i += 8) {
    const std::uint64_t word = loadEight(codes + i);
    storeEight(codes + i, (word & 0x00FF00FF00FF00FF) << 8 | (word >> 8 & 0x00FF00FF00FF00FF));
  }
}

inline void packSplit(int bits, const std::uint8_t* codes, std::byte* out) {
  for (int i = 0; i < 32 && bits == 5; i += 8) *out++ = lowestBits(loadEight(codes + i) >> 4);
  storeSixteen(out, (loadSixteen(codes) & kLowNibbles) | (loadSixteen(codes + 16) & kLowNibbles)
                                                             << 4);
}

void unpackSplit(int bits, const std::byte* packed, std::uint8_t* codes) {
  const std::byte* nibbles = packed + (bits == 5 ? 4 : 0);
  for (int i = 0; i < 32; i += 8) {
    const std::uint64_t fifths =
        bits == 5 ? spread<1>(std::to_integer<std::uint64_t>(packed[i / 8])) : 0;
    storeEight(codes + i,
               (loadEight(nibbles + i % 16) >> (i / 16 * 4) & kLowNibbles) | fifths << 4);
  }
}

template <Packing kPacking>
void packPlain(const std::uint8_t* codes, std::byte* out) {
  for (std::uint32_t j = 0; j < recordCodeBytes(kPacking); ++j) {
    out[j] = static_cast<std::byte>(recordCodeByte(kPacking, codes, j));
  }
}

template <Packing kPacking>
void unpackPlain(const std::byte* packed, std::size_t count, std::uint8_t* codes) {
  for (std::uint32_t i = 0; i < count; ++i) codes[i] = recordCodeAt(kPacking, packed, i);
}

// In the order of Packing.
constexpr std::array kPlainPackers = {packPlain<Packing::SingleBits>,
                                      packPlain<Packing::SplitPairs>, packPlain<Packing::Digits>,
                                      packPlain<Packing::ShortNibbles>};
constexpr std::array kPlainUnpackers = {
    unpackPlain<Packing::SingleBits>, unpackPlain<Packing::SplitPairs>,
    unpackPlain<Packing::Digits>, unpackPlain<Packing::ShortNibbles>};

int plainIndexOf(const Codec& codec) {
  return static_cast<int>(codec.packing) - static_cast<int>(Packing::SingleBits);
}

constexpr std::array kStreamPackers = {packStream<2>, packStream<3>, packStream<4>, packStream<5>,
                                       packStream<6>, packStream<7>, packStream<8>};
constexpr std::array kStreamUnpackers = {unpackStream<2>, unpackStream<3>, unpackStream<4>,
                                         unpackStream<5>, unpackStream<6>, unpackStream<7>,
                                         unpackStream<8>};

}  // namespace

void packCodes(const Codec& codec, const std::uint8_t* codes, std::size_t count, std::byte* out) {
  if (codec.packing == Packing::BitPlanes) return packPlanes(codec.bits, codes, count, out);
  if (codec.packing == Packing::HighNibbleFirst) return packHighFirst(codes, count, out);
  if (codec.packing == Packing::SplitNibbles) return packSplit(codec.bits, codes, out);
  if (isPlainRecord(codec.packing)) return kPlainPackers[plainIndexOf(codec)](codes, out);
  kStreamPackers[codec.bits - 2](codes, count, out);
}

void packRecords(const Codec& codec, const std::uint8_t* codes, std::size_t records, std::byte* out,
                 std::size_t stride) {
  const auto each = [&](const auto& pack) {
    for (std::size_t i = 0; i < records; ++i) pack(codes + i * kRecordCodes, out + i * stride);
  };
  if (codec.bits == 8) return each([](auto from, auto to) { std::memcpy(to, from, kRecordCodes); });
  if (codec.packing == Packing::SplitNibbles) {
    if (codec.bits == 4) return each([](auto from, auto to) { packSplit(4, from, to); });
    return each([](auto from, auto to) { packSplit(5, from, to); });
  }
  each([&](auto from, auto to) { packCodes(codec, from, kRecordCodes, to); });
}

void unpackCodes(const Codec& codec, const std::byte* packed, std::size_t count,
                 std::uint8_t* codes) {
  if (codec.packing == Packing::BitPlanes) return unpackPlanes(codec.bits, packed, count, codes);
  if (codec.packing == Packing::HighNibbleFirst) return unpackHighFirst(packed, count, codes);
  if (codec.packing == Packing::SplitNibbles) return unpackSplit(codec.bits, packed, codes);
  if (isPlainRecord(codec.packing))
    return kPlainUnpackers[plainIndexOf(codec)](packed, count, codes);
  kStreamUnpackers[codec.bits - 2](packed, count, codes);
}

void ranksToCodes(const Codec& codec, const Codebook& book, std::uint8_t* ranks,
                  std::size_t count) {
  for (std::size_t i = 0; codec.permutes && i < count; ++i) ranks[i] = book.codes[ranks[i]];
  if (!codec.twosComplement) return;
  for (std::size_t first = 0; first < count; first += kRecordCodes) {
    for (std::size_t i = 0; i < kRecordCodes; ++i) ranks[first + i] ^= 0x80;
  }
}

}  // namespace quantscope
