// The Scanner of nearest.h, with a row of the grid in each byte of a vector. A shuffle looks up
// what one nibble of ranks costs in all of them.

#if defined(QUANTSCOPE_LATTICE_SCANNER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef QUANTSCOPE_LATTICE_SCANNER_INL
#undef QUANTSCOPE_LATTICE_SCANNER_INL
#else
#define QUANTSCOPE_LATTICE_SCANNER_INL
#endif

#include <hwy/highway.h>

#include "kernels/families/lattice/lattice.h"
#include "kernels/families/lattice/nearest.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_SCALAR

template <LatticeKind kKind>
struct VectorScanner : PlainScanner<kKind> {
  VectorScanner() : PlainScanner<kKind>{latticeGridOf(kKind)} {}
};

#else

template <LatticeKind kKind>
class VectorScanner {
 public:
  const std::uint16_t* grid = latticeGridOf(kKind);

  VectorScanner() {
    for (int row = 0; row < kRows; ++row) {
      for (int place = 0; place < kPlaces; ++place) {
        // The 8 costs of an odd weight follow its neighbour's in one table.
        const int skipped = kType.rowLength == 4 ? place % 2 * 8 : 0;
        const auto nibble = static_cast<std::uint8_t>((grid[row] >> 4 * place & 15) + skipped);
        along_[place][row] = across_[place][row % kRun * kLanes + row / kRun] = nibble;
      }
    }
  }

  /// Its callers have no instruction set of their own, so only a flattened loop can inline it.
  bool scan(const LevelCosts& costs, GroupCode& code) const {
    if constexpr (kType.rowLength == 8) {
      const Bytes front = wordsAt(costs.words[0]);
      const Bytes back = wordsAt(costs.words[0] + 4);
      return findRow({ofPair(front, 0), ofPair(front, 8), ofPair(back, 0), ofPair(back, 8)},
                     code.rows[0]);
    } else {
      const bool first = findRow(ofFour(costs, 0), code.rows[0]);
      return findRow(ofFour(costs, 4), code.rows[1]) && first;
    }
  }

 private:
  using Tag = hn::CappedTag<std::uint8_t, 64>;
  using Words = hn::Repartition<std::uint32_t, Tag>;
  using Bytes = hn::Vec<Tag>;

  static constexpr LatticeType kType = latticeTypeOf(kKind);
  static constexpr int kPlaces = 4;
  static constexpr int kRows = kType.rowCount();
  static constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag()));
  static constexpr int kRun = kRows / kLanes;  ///< The consecutive rows that one lane tries.

  using Nibbles = std::uint8_t[kPlaces][kRows + kLanes];

  struct Tables {
    Bytes first, second, third, fourth;
  };

  HWY_INLINE static Bytes wordsAt(const std::uint32_t* words) {
    return hn::BitCast(Tag(), hn::LoadDup128(Words(), words));
  }

  /// The sums of any cost of one weight and any of the next, whose words start at `byte`.
  HWY_INLINE static Bytes ofPair(Bytes words, std::uint8_t byte) {
    alignas(16) static constexpr std::uint8_t kOwn[] = {0, 1, 2, 3, 0, 1, 2, 3,
                                                        0, 1, 2, 3, 0, 1, 2, 3};
    alignas(16) static constexpr std::uint8_t kNext[] = {4, 4, 4, 4, 5, 5, 5, 5,
                                                         6, 6, 6, 6, 7, 7, 7, 7};
    const Tag tag;
    const Bytes start = hn::Set(tag, byte);
    return hn::SaturatedAdd(
        hn::TableLookupBytes(words, hn::Add(hn::LoadDup128(tag, kOwn), start)),
        hn::TableLookupBytes(words, hn::Add(hn::LoadDup128(tag, kNext), start)));
  }

  HWY_INLINE static Tables ofFour(const LevelCosts& costs, int weight) {
    const Words tag;
    const auto low = hn::LoadDup128(tag, costs.words[0] + weight);
    const auto high = hn::LoadDup128(tag, costs.words[1] + weight);
    const Bytes front = hn::BitCast(Tag(), hn::InterleaveLower(tag, low, high));
    const Bytes back = hn::BitCast(Tag(), hn::InterleaveUpper(tag, low, high));
    return {front, front, back, back};
  }

  HWY_INLINE static Bytes costsAt(const Tables& tables, const Nibbles& nibbles, int at) {
    const Tag tag;
    return hn::SaturatedAdd(
        hn::SaturatedAdd(hn::TableLookupBytes(tables.first, hn::LoadU(tag, nibbles[0] + at)),
                         hn::TableLookupBytes(tables.second, hn::LoadU(tag, nibbles[1] + at))),
        hn::SaturatedAdd(hn::TableLookupBytes(tables.third, hn::LoadU(tag, nibbles[2] + at)),
                         hn::TableLookupBytes(tables.fourth, hn::LoadU(tag, nibbles[3] + at))));
  }

  /// The least byte, in every lane.
  HWY_INLINE static Bytes leastOf(Bytes bytes) {
    const hn::Repartition<std::uint16_t, Tag> tag;
    const auto pairs = hn::BitCast(tag, bytes);
    const auto lesser = hn::Min(hn::And(pairs, hn::Set(tag, 0xFF)), hn::ShiftRight<8>(pairs));
    return hn::TableLookupBytes(hn::BitCast(Tag(), hn::MinOfLanes(tag, lesser)), hn::Zero(Tag()));
  }

  /// The long loop keeps only costs. The run of the lane that wins is then tried once more.
  HWY_INLINE bool findRow(const Tables& tables, std::uint16_t& row) const {
    const Tag tag;
    Bytes best = costsAt(tables, across_, 0);
    HWY_UNROLL(4)
    for (int at = kLanes; at < kRows; at += kLanes)
      best = hn::Min(best, costsAt(tables, across_, at));
    const Bytes least = leastOf(best);
    for (int at = static_cast<int>(hn::FindFirstTrue(tag, hn::Eq(best, least))) * kRun;;
         at += kLanes) {
      const auto lane = hn::FindFirstTrue(tag, hn::Eq(costsAt(tables, along_, at), least));
      row = static_cast<std::uint16_t>(at + lane);
      if (lane >= 0) return hn::GetLane(least) < LevelCosts::kMost;
    }
  }

  alignas(64) Nibbles across_ = {};  ///< Each lane has a run of rows.
  alignas(64) Nibbles along_ = {};   ///< In the order of the rows.
};

#endif

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
