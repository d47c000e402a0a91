#include "kernels/simd/loops.h"

#include <algorithm>

#include "kernels/statistics/histogram.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd/coders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

/// Lane by lane, the extrema of `kCount` blocks of whole vectors, each in as many lanes as there
/// are left for it. Halving the lanes of two at once spares each block its own reduction.
template <std::size_t kCount>
HWY_INLINE void foldBlocks(const float* weights, std::size_t blockSize, Vector& low, Vector& high) {
  if constexpr (kCount == 1) {
    low = high = load(weights);
    for (std::size_t i = lanes(); i < blockSize; i += lanes()) {
      low = hn::Min(low, load(weights + i));
      high = hn::Max(high, load(weights + i));
    }
  } else {
    Vector laterLow;
    Vector laterHigh;
    foldBlocks<kCount / 2>(weights, blockSize, low, high);
    foldBlocks<kCount / 2>(weights + kCount / 2 * blockSize, blockSize, laterLow, laterHigh);
#if HWY_TARGET != HWY_SCALAR
    low = hn::Min(hn::ConcatEven(Floats(), laterLow, low), hn::ConcatOdd(Floats(), laterLow, low));
    high = hn::Max(hn::ConcatEven(Floats(), laterHigh, high),
                   hn::ConcatOdd(Floats(), laterHigh, high));
#endif
  }
}

void findExtrema(const Blocks& blocks, Extrema* out) {
  constexpr std::size_t kLanes = hn::MaxLanes(Floats());
  std::size_t first = 0;
  for (; lanes() == kLanes && blocks.blockSize % kLanes == 0 &&
         first + kLanes * blocks.blockSize <= blocks.count;
       first += kLanes * blocks.blockSize) {
    Vector low;
    Vector high;
    foldBlocks<kLanes>(blocks.weights + first, blocks.blockSize, low, high);
    hn::StoreInterleaved2(low, high, Floats(), &out->low);
    out += kLanes;
  }
  for (; first < blocks.count; first += blocks.blockSize) {
    const std::size_t end = std::min(first + blocks.blockSize, blocks.count);
    const Vector any = splat(blocks.weights[first]);
    Vector low = any;
    Vector high = any;
    for (std::size_t i = first; i < end; i += lanes()) {
      Vector weights = load(blocks.weights + i);
      if (end - i < lanes()) weights = hn::IfThenElse(hn::FirstN(Floats(), end - i), weights, any);
      low = hn::Min(low, weights);
      high = hn::Max(high, weights);
    }
    *out++ = {hn::GetLane(hn::MinOfLanes(Floats(), low)), largestOf(high)};
  }
}

double sumSquares(const float* weights, std::size_t count) {
  double sums[8] = {};  // Independent sums, which the compiler vectorises.
  std::size_t i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma GCC unroll 8
    for (std::size_t j = 0; j < 8; ++j)
      sums[j] += static_cast<double>(weights[i + j]) * weights[i + j];
  }
  for (; i < count; ++i) sums[0] += static_cast<double>(weights[i]) * weights[i];
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

/// `kSize` is that of every block, or zero for any.
template <bool kDecodes, std::size_t kSize, typename Coder>
HWY_INLINE void chooseInBlocks(const Coder coder, const Blocks blocks, const Scalings& scalings,
                               std::uint8_t* codes, float* decoded) {
  const hn::RebindToUnsigned<Floats> words;
  // A block's last vector may run into the next block, which then overwrites it.
  for (std::size_t block = 0, first = 0; first < blocks.count; ++block, first += blocks.blockSize) {
    const std::size_t size = kSize != 0 ? kSize : std::min(blocks.blockSize, blocks.count - first);
    const Step step = scalings.stepOf(block);
    const auto choose = [&](std::size_t i, bool divides) HWY_ATTR {
      const Vector shifted = hn::Sub(load(blocks.weights + i), splat(step.origin));
      const Vector normalized = divides ? hn::Div(shifted, splat(step.divisor))
                                        : hn::Mul(shifted, splat(step.reciprocal));
      IntVector code;
      const Vector level = coder.choose(normalized, code);
      hn::StoreU(hn::TruncateTo(Bytes(), hn::BitCast(words, code)), Bytes(), codes + i);
      if (kDecodes) hn::StoreU(scaled(level, step), Floats(), decoded + i);
    };
    if (kSize == 0) {
      for (std::size_t i = 0; i < size; i += lanes()) choose(first + i, step.divides);
    } else if (step.divides) {
#pragma GCC unroll 2
      for (std::size_t i = 0; i < kSize; i += lanes()) choose(first + i, true);
    } else {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kSize; i += lanes()) choose(first + i, false);
    }
  }
}

template <typename Coder>
HWY_INLINE void chooseWith(const Coder& coder, const Blocks& blocks, const Scalings& scalings,
                           std::uint8_t* ranks, float* decoded) {
  // The usual block is so short that counting its vectors would show.
  constexpr std::size_t kUsual = 32;
  const bool usual = lanes() >= 8 && blocks.blockSize == kUsual && blocks.count % kUsual == 0;
  if (decoded == nullptr) {
    if (usual) return chooseInBlocks<false, kUsual>(coder, blocks, scalings, ranks, nullptr);
    return chooseInBlocks<false, 0>(coder, blocks, scalings, ranks, nullptr);
  }
  if (usual) return chooseInBlocks<true, kUsual>(coder, blocks, scalings, ranks, decoded);
  chooseInBlocks<true, 0>(coder, blocks, scalings, ranks, decoded);
}

HWY_FLATTEN void chooseRanks(const Codec& codec, const SearchTree& tree, const Blocks& blocks,
                             const Scalings& scalings, std::uint8_t* ranks, float* decoded) {
  const auto choose = [&](const auto& coder)
                          HWY_ATTR { chooseWith(coder, blocks, scalings, ranks, decoded); };
  if (codec.ties == Ties::ToEven) return withCoder(codec, tree, choose);
  if (codec.ties == Ties::Up) return choose(AffineCoder<Ties::Up>::of(codec, tree));
  choose(AffineCoder<Ties::AwayFromZero>::of(codec, tree));
}

std::int64_t cast(ScaleType type, const float* weights, std::size_t count, std::uint16_t* bits,
                  float* decoded) {
  const bool half = type == ScaleType::F16;
  const SmallFloatCoder halves{{16, 10, kLargestHalf, 113U << 23}};
  const hn::Rebind<std::uint16_t, Floats> stored;
  std::size_t clipped = 0;
  for (std::size_t i = 0; i < count; i += lanes()) {
    const Vector weight = hn::IfThenElseZero(hn::FirstN(Floats(), count - i), load(weights + i));
    clipped += hn::CountTrue(
        Floats(), hn::Ge(hn::Abs(weight), splat(half ? kHalfOverflow : kBfloatOverflow)));
    IntVector code;
    Vector value;
    if (half) {
      value = halves.choose(weight, code);
    } else {
      const IntVector wide = asInts(clamped(weight, -kLargestBfloat, kLargestBfloat));
      const IntVector odd = hn::And(hn::ShiftRight<16>(wide), splat(1));
      code = hn::And(hn::ShiftRight<16>(hn::Add(wide, hn::Add(odd, splat(0x7FFF)))), splat(0xFFFF));
      value = asFloats(hn::ShiftLeft<16>(code));
    }
    hn::StoreU(hn::DemoteTo(stored, code), stored, bits + i);
    hn::StoreU(value, Floats(), decoded + i);
  }
  return static_cast<std::int64_t>(clipped);
}

/// Moments::add in each lane.
template <Detail kDetail, typename Coder>
HWY_INLINE void evaluateWith(const Coder coder, const CandidateSet& candidates,
                             const float* weights, const float* importance, std::size_t count,
                             CandidateSums& sums) {
  for (std::size_t first = 0; first < static_cast<std::size_t>(candidates.count);
       first += lanes()) {
    const Vector origin = load(candidates.origins + first);
    const Vector reciprocal = load(candidates.reciprocals + first);
    Vector rr = splat(0.0F);
    Vector rl = rr;
    Vector ll = rr;
    Vector r = rr;
    Vector l = rr;
    for (std::size_t i = 0; i < count; ++i) {
      const Vector normalized = hn::Mul(hn::Sub(splat(weights[i]), origin), reciprocal);
      const Vector level = coder.nearest(normalized);
      const Vector residual = hn::Sub(normalized, level);
      const Vector weighted = hn::Mul(splat(importance[i]), residual);
      rr = hn::Add(rr, hn::Mul(weighted, residual));
      if (kDetail == Detail::Error) continue;
      const Vector weightedLevel = hn::Mul(splat(importance[i]), level);
      rl = hn::Add(rl, hn::Mul(weighted, level));
      ll = hn::Add(ll, hn::Mul(weightedLevel, level));
      if (kDetail == Detail::ScaleFit) continue;
      r = hn::Add(r, weighted);
      l = hn::Add(l, weightedLevel);
    }
    hn::StoreU(rr, Floats(), sums.rr + first);
    hn::StoreU(rl, Floats(), sums.rl + first);
    hn::StoreU(ll, Floats(), sums.ll + first);
    hn::StoreU(r, Floats(), sums.r + first);
    hn::StoreU(l, Floats(), sums.l + first);
  }
}

void evaluate(const Codec& codec, const SearchTree& tree, const CandidateSet& candidates,
              const float* weights, const float* importance, std::size_t count,
              CandidateSums& sums) {
  if (candidates.detail == Detail::LineFit) {
    const auto coder = AffineCoder<Ties::ToEven>::of(codec, tree);
    return evaluateWith<Detail::LineFit>(coder, candidates, weights, importance, count, sums);
  }
  withCoder(codec, tree, [&](const auto& coder) HWY_ATTR {
    if (candidates.detail == Detail::Error) {
      return evaluateWith<Detail::Error>(coder, candidates, weights, importance, count, sums);
    }
    evaluateWith<Detail::ScaleFit>(coder, candidates, weights, importance, count, sums);
  });
}

Sums measure(const float* weights, const float* decoded, std::size_t count,
             std::uint32_t* errorKeys) {
  Vector errorSquares = splat(0.0F);
  Vector decodedSquares = errorSquares;
  Vector products = errorSquares;
  Vector maxError = errorSquares;
  Vector maxWeight = errorSquares;
  for (std::size_t i = 0; i < count; i += lanes()) {
    Vector weight = load(weights + i);
    Vector value = load(decoded + i);
    if (count - i < lanes()) {
      weight = hn::IfThenElseZero(hn::FirstN(Floats(), count - i), weight);
      value = hn::IfThenElseZero(hn::FirstN(Floats(), count - i), value);
    }
    const Vector error = hn::Sub(weight, value);
    errorSquares = hn::MulAdd(error, error, errorSquares);
    decodedSquares = hn::MulAdd(value, value, decodedSquares);
    products = hn::MulAdd(weight, value, products);
    maxError = hn::Max(maxError, hn::Abs(error));
    maxWeight = hn::Max(maxWeight, hn::Abs(weight));
    const hn::RebindToUnsigned<Floats> keys;
    hn::StoreU(hn::ShiftRight<Histogram::kKeyShift>(hn::BitCast(keys, error)), keys, errorKeys + i);
  }
  return {sumOf(errorSquares), sumOf(decodedSquares), sumOf(products), largestOf(maxError),
          largestOf(maxWeight)};
}

void countFewRanks(const std::uint8_t* ranks, std::size_t count, std::uint32_t* counts) {
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<std::uint8_t> bytes;
  const hn::Repartition<std::uint64_t, decltype(bytes)> sums;
  const std::size_t width = hn::Lanes(bytes);
  while (count >= width) {
    const std::size_t size = std::min<std::size_t>(count / width, UINT8_MAX) * width;
    for (int rank = 0; rank < kFewRanks; rank += 4) {
      auto first = hn::Zero(bytes);
      auto second = first;
      auto third = first;
      auto fourth = first;
      for (std::size_t i = 0; i < size; i += width) {
        const auto own = hn::LoadU(bytes, ranks + i);
        first = countedUp(bytes, first, hn::Eq(own, hn::Set(bytes, rank)));
        second = countedUp(bytes, second, hn::Eq(own, hn::Set(bytes, rank + 1)));
        third = countedUp(bytes, third, hn::Eq(own, hn::Set(bytes, rank + 2)));
        fourth = countedUp(bytes, fourth, hn::Eq(own, hn::Set(bytes, rank + 3)));
      }
      // Each total fits 16 bits, so one sum over the lanes serves all four.
      const auto low = hn::Or(hn::SumsOf8(first), hn::ShiftLeft<16>(hn::SumsOf8(second)));
      const auto high = hn::Or(hn::SumsOf8(third), hn::ShiftLeft<16>(hn::SumsOf8(fourth)));
      const std::uint64_t totals =
          hn::GetLane(hn::SumOfLanes(sums, hn::Or(low, hn::ShiftLeft<32>(high))));
      for (int i = 0; i < 4; ++i) counts[rank + i] += totals >> (16 * i) & 0xFFFF;
    }
    ranks += size;
    count -= size;
  }
#endif
  for (std::size_t i = 0; i < count; ++i) ++counts[ranks[i]];
}

void decode(const Codec& codec, const LevelTable& levels, const Step& step,
            const std::uint8_t* codes, std::size_t count, float* out) {
  std::size_t i = 0;
  for (; i + lanes() <= count; i += lanes()) {
    const IntVector code = hn::PromoteTo(Ints(), hn::LoadU(Bytes(), codes + i));
    const Vector level = codec.coding == Coding::Affine && !codec.twosComplement
                             ? hn::ConvertTo(Floats(), hn::Sub(code, splat(codec.bias)))
                             : lookUp(levels.data(), 1 << codec.bits, code);
    hn::StoreU(scaled(level, step), Floats(), out + i);
  }
  for (; i < count; ++i) out[i] = step.decode(levels[codes[i]]);
}

const Loops* loopsOfTarget() {
  static const Loops loops = {hwy::TargetName(HWY_TARGET),
                              lanes(),
                              findExtrema,
                              sumSquares,
                              chooseRanks,
                              cast,
                              evaluate,
                              measure,
                              countFewRanks,
                              decode};
  return &loops;
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::simd {

HWY_EXPORT(loopsOfTarget);

const Loops& loops() { return *HWY_DYNAMIC_DISPATCH(loopsOfTarget)(); }

SearchTree::SearchTree(const Codebook& book, int bits) {
  if (std::int64_t{1} << bits > Codebook::kCapacity) return;
  bits = std::max(bits, 2);  // One bit shares the coder of two.
  std::copy_n(book.levels, Codebook::kCapacity, levels);
  for (int round = 0; round < bits; ++round) {
    const int half = 1 << (bits - 1 - round);
    for (int i = 0; i < 1 << round; ++i) {
      thresholds[(1 << round) + i] = book.thresholds[(2 * i + 1) * half - 1];
    }
  }
}

}  // namespace quantscope::simd
#endif
