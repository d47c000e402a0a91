#pragma once

#include "kernels/cuda/unit_io.cuh"

// Codes are first gathered four to a word, and then moved to where the packing wants them. For a
// bit stream word j gathers codes 4j to 4j + 3. For bit planes it gathers codes j, j + 8, j + 16
// and j + 24, one in each byte, so that one mask picks a plane's bit from all four.

namespace quantscope::cuda {

/// How far apart a word's four codes lie. ggml's records take them one to a byte.
__device__ __forceinline__ int gatheredBits(const Codec& codec) {
  return codec.packing >= Packing::SplitNibbles ? 8 : codec.bits;
}

/// Gathers a coder's marks, and turns them into codes once for each word instead of one by one.
/// Multiplying instead of shifting uses the less busy of the two pipelines.
template <typename Coder>
class Gatherer {
 public:
  __device__ Gatherer(bool planes, int bits) : planes_(planes), radix_(planes ? 256 : 1U << bits) {
    asm("" : "+r"(radix_));  // Or the compiler would shift after all.
    excess_ = Coder::excess() * (((radix_ + 1) * radix_ + 1) * radix_ + 1);
#pragma unroll
    for (std::uint32_t& word : words_.at) word = planes ? 0 : excess_;
  }

  __device__ void add(std::uint32_t group, const std::uint32_t (&marks)[kGroup]) {
    if (planes_) {
#pragma unroll
      for (std::uint32_t i = 0; i < kGroup; ++i) words_.at[i] += marks[i] * (1U << (8 * group));
      return;
    }
#pragma unroll
    for (std::uint32_t half = 0; half < 2; ++half) {
      const std::uint32_t* four = marks + 4 * half;
      words_.at[2 * group + half] =
          ((four[3] * radix_ + four[2]) * radix_ + four[1]) * radix_ + four[0];
    }
  }

  __device__ Words finish() {
#pragma unroll
    for (std::uint32_t& word : words_.at) word = (word - excess_) >> Coder::kMarkShift;
    return words_;
  }

 private:
  bool planes_;
  std::uint32_t radix_;
  std::uint32_t excess_;
  Words words_;
};

/// Gathers one code, at an index that is known only at run time.
__device__ inline void gatherCode(Words& words, const Codec& codec, std::uint32_t index,
                                  std::uint32_t code) {
  if (codec.packing == Packing::BitPlanes) {
    words.at[index % 8] += code << (index / 8 * 8);
  } else {
    words.at[index / 4] += code << (index % 4 * gatheredBits(codec));
  }
}

template <int kBits>
__device__ __forceinline__ Words joinStream(const Words& fours) {
  Words stream;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int word = 4 * kBits * i / 32;
    const int bit = 4 * kBits * i % 32;
    stream.at[word] += fours.at[i] << bit;
    if (bit + 4 * kBits > 32) stream.at[word + 1] = fours.at[i] >> (32 - bit);
  }
  return stream;
}

/// Exchanges the bits of `a` that `mask << shift` marks with those of `b` that `mask` marks.
__device__ __forceinline__ void exchangeBits(std::uint32_t& a, std::uint32_t& b, int shift,
                                             std::uint32_t mask) {
  const std::uint32_t differing = (a >> shift ^ b) & mask;
  a ^= differing << shift;
  b ^= differing;
}

/// Transposes the 8 × 8 bits in each byte position, which turns bit p of word j into bit j of word
/// p.
template <bool kFivePlanes>
__device__ __forceinline__ Words splitPlanes(Words words) {
  std::uint32_t* at = words.at;
  std::uint32_t fifth = 0;
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    if (kFivePlanes) {
      exchangeBits(at[j], at[j + 4], 4, 0x0F0F0F0FU);
      fifth += at[j + 4] << j;
    } else {
      at[j] += at[j + 4] * 16;
    }
  }
  exchangeBits(at[0], at[2], 2, 0x33333333U);
  exchangeBits(at[1], at[3], 2, 0x33333333U);
  exchangeBits(at[0], at[1], 1, 0x55555555U);
  exchangeBits(at[2], at[3], 1, 0x55555555U);
  at[4] = fifth;
  return words;
}

__device__ __forceinline__ Words splitNibbles(const Words& fours, int bits) {
  constexpr std::uint32_t kLow = 0x0F0F0F0FU;
  Words record;
#pragma unroll
  for (int i = 0; i < 4; ++i) record.at[i] = (fours.at[i] & kLow) | (fours.at[i + 4] << 4 & ~kLow);
  if (bits == 4) return record;
#pragma unroll
  for (int i = 4; i > 0; --i) record.at[i] = record.at[i - 1];
  record.at[0] = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    // The product gathers the fifth bit of each byte in the top four bits.
    record.at[0] |= (fours.at[i] & 0x10101010U) * 0x01020408U >> 28 << (4 * i);
  }
  return record;
}

template <typename Coder>
__device__ __forceinline__ Words packCodes(const Codec& codec, Words words) {
  const int bits = codec.bits;
  if (Coder::kMayUsePlanes && codec.packing == Packing::BitPlanes) {
    words = bits == 5 ? splitPlanes<true>(words) : splitPlanes<false>(words);
  } else if (codec.packing == Packing::SplitNibbles) {
    words = splitNibbles(words, bits);
  } else if (codec.twosComplement) {
#pragma unroll
    for (std::uint32_t& word : words.at) word ^= 0x80808080U;
  } else if (bits == 4) {
    words = joinStream<4>(words);
    if (codec.packing == Packing::HighNibbleFirst) {
#pragma unroll
      for (int i = 0; i < 4; ++i) words.at[i] = swapNibbles(words.at[i]);
    }
  } else if (bits == 2) {
    words = joinStream<2>(words);
  } else if (bits == 3) {
    words = joinStream<3>(words);
  } else if (bits == 5) {
    words = joinStream<5>(words);
  } else if (bits == 6) {
    words = joinStream<6>(words);
  } else if (bits == 7) {
    words = joinStream<7>(words);
  }
  return words;
}

}  // namespace quantscope::cuda
