#pragma once

#include "kernels/families/lattice/lattice_type.h"
#include "kernels/schemes/family.h"

namespace quantscope {

/// ggml's IQ1, IQ2 and IQ3 types, in which 4 or 8 weights share one row of a fixed grid. A
/// Reading's `code` is that row's number, and its `scale` that of the span.
extern const SchemeFamily kLattices;

inline bool isLattice(const Scheme& scheme) { return &familyOf(scheme) == &kLattices; }

inline LatticeKind latticeKindOf(const Scheme& scheme) {
  return static_cast<LatticeKind>(scheme.type->kind);
}

/// The type's rows, as grids.h writes them.
const std::uint16_t* latticeGridOf(LatticeKind kind);

/// The 4 or 8 values of a row of the type's grid.
std::vector<int> gridRowOf(LatticeKind kind, int row);

/// All that one weight is decoded from:
///
///   decoded = blockScale · multiple · (±rowValues[position] + shift)
struct LatticeWeight {
  int row = 0;
  std::vector<int> rowValues;
  int position = 0;
  std::optional<std::uint8_t> signs;  ///< Of its group of eight, the first in bit 0. IQ1 has none.
  bool negative = false;
  bool signIsImplied = false;  ///< It is not stored, and makes the number of minus signs even.
  float shift = 0;             ///< ±1/8 in IQ1.
  int subScale = 0;            ///< As stored,
  float multiple = 0;          ///< and what that stands for.
  float blockScale = 0;
  float decoded = 0;
};

/// Of the weight numbered `weight` among the 256 of a block, from that block's record.
LatticeWeight latticeWeightOf(LatticeKind kind, const std::byte* record, int weight);

/// The same for a weight that is counted from the start of a chunk.
LatticeWeight latticeWeightOf(const ItemReader& items, std::int64_t weight);

}  // namespace quantscope
