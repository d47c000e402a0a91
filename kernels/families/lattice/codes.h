#pragma once

#include "kernels/families/lattice/lattice_type.h"

// A lattice's codes, their values and their bits, on the host or on the GPU. A `grid` holds the
// type's rows as grids.h writes them.

// QS_IN_LANES keeps GCC from unrolling a short loop before it has tried to vectorise it. QS_ROLLED
// keeps a GPU's loop around a scan from being unrolled, which would only slow the build.
#ifdef __CUDACC__
#define QS_IN_LANES
#else
#define QS_IN_LANES _Pragma("GCC unroll 1")
#endif
#ifdef __CUDA_ARCH__
#define QS_ROLLED _Pragma("unroll 1")
#else
#define QS_ROLLED
#endif

namespace quantscope {

struct GroupCode {
  std::uint16_t rows[2] = {};
  std::uint8_t signs = 0;  ///< All eight. A set bit means negative.
  std::uint8_t shift = 0;
};

struct SpanCode {
  int subScale = 0;
  GroupCode groups[kLongestSpan / kLatticeGroup] = {};
};

QS_INLINE std::uint32_t parityOf(std::uint32_t byte) {
  return 0x6996U >> ((byte ^ byte >> 4) & 15U) & 1U;
}

/// The values of a group's grid rows, without signs or shift.
QS_INLINE void gridValuesOf(const LatticeType& type, const std::uint16_t* grid,
                            const GroupCode& code, float* values) {
  const int bits = 16 / type.rowLength;
  std::uint32_t ranks = grid[code.rows[0]];
  if (type.rowsPerGroup() == 2) ranks |= std::uint32_t{grid[code.rows[1]]} << 16;
  QS_IN_LANES
  for (int j = 0; j < kLatticeGroup; ++j) {
    values[j] =
        static_cast<float>(type.levels[static_cast<int>(ranks >> j * bits & ((1U << bits) - 1))]);
  }
}

/// `scale` is that of the span. No product is rounded.
QS_INLINE void decodeGroup(const LatticeType& type, const std::uint16_t* grid,
                           const GroupCode& code, float scale, float* values) {
  gridValuesOf(type, grid, code, values);
  QS_IN_LANES
  for (int j = 0; j < kLatticeGroup; ++j) {
    const std::uint32_t sign = (std::uint32_t{code.signs} >> j) << 31;
    values[j] = floatOf(bitsOf(scale * (values[j] + type.shift(code.shift))) ^ sign);
  }
}

QS_INLINE float storedBlockScale(const LatticeType& type, const std::byte* record) {
  std::uint32_t bits = 0;
  for (int i = 0; i < 4; ++i) bits |= type.scaleNibbles.get(record, i) << 4 * i;
  return halfToFloat(bits);
}

QS_INLINE int storedSubScale(const LatticeType& type, const std::byte* record, int group) {
  return static_cast<int>(type.subScales.get(record, group / type.groupsPerSpan()));
}

QS_INLINE float storedSpanScale(const LatticeType& type, const std::byte* record, int group) {
  return storedBlockScale(type, record) * type.multiple(storedSubScale(type, record, group));
}

QS_INLINE GroupCode storedGroup(const LatticeType& type, const std::byte* record, int group) {
  GroupCode code;
  for (int i = 0; i < type.rowsPerGroup(); ++i) {
    const int item = group * type.rowsPerGroup() + i;
    code.rows[i] = static_cast<std::uint16_t>(type.rows.get(record, item) |
                                              type.highRows.get(record, item) << type.rows.width);
  }
  const std::uint32_t signs = type.signs.get(record, group);
  code.signs = static_cast<std::uint8_t>(type.hasParity() ? signs | parityOf(signs) << 7 : signs);
  if (type.shiftSpan > 0) {
    code.shift =
        static_cast<std::uint8_t>(type.shifts.get(record, group * kLatticeGroup / type.shiftSpan));
  }
  return code;
}

QS_INLINE void decodeSpan(const LatticeType& type, const std::uint16_t* grid,
                          const std::byte* record, int span, float* values) {
  const int first = span * type.groupsPerSpan();
  const float scale = storedSpanScale(type, record, first);
  for (int i = 0; i < type.groupsPerSpan(); ++i, values += kLatticeGroup) {
    decodeGroup(type, grid, storedGroup(type, record, first + i), scale, values);
  }
}

// These two call `put(place, item, value)`, which drops the value's bits beyond the place's width.

template <typename Put>
QS_INLINE void putBlockScale(const LatticeType& type, std::uint32_t bits, const Put& put) {
  for (int i = 0; i < 4; ++i) put(type.scaleNibbles, i, bits >> 4 * i);
}

template <typename Put>
QS_INLINE void putSpan(const LatticeType& type, int span, const SpanCode& code, const Put& put) {
  put(type.subScales, span, static_cast<std::uint32_t>(code.subScale));
  for (int i = 0; i < type.groupsPerSpan(); ++i) {
    const int group = span * type.groupsPerSpan() + i;
    const GroupCode& own = code.groups[i];
    for (int half = 0; half < type.rowsPerGroup(); ++half) {
      const int item = group * type.rowsPerGroup() + half;
      put(type.rows, item, own.rows[half]);
      put(type.highRows, item, own.rows[half] >> type.rows.width);
    }
    put(type.signs, group, own.signs);
    if (type.shiftSpan > 0) put(type.shifts, group * kLatticeGroup / type.shiftSpan, own.shift);
  }
}

/// A `put` for a record that no other thread writes.
struct PutInRecord {
  std::byte* record;

  QS_INLINE void operator()(const BitPlace& place, int item, std::uint32_t value) const {
    place.set(record, item, value);
  }
};

}  // namespace quantscope
