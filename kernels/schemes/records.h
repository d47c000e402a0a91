#pragma once

#include <cstdint>
#include <vector>

#include "kernels/schemes/layout.h"

namespace quantscope {

/// What one block stores. The planes' `bytes` and `rowBytes` are left for Layout to work out.
struct Records {
  std::vector<Plane> planes;
  std::vector<Field> fields;  ///< The codes come first.
};

/// The records of a block of `blockSize` weights, which may be a row's short last one.
Records recordsOf(const Scheme& scheme, std::int64_t blockSize);

Records superBlockRecords(SuperBlock kind);

/// Where `part` of the item numbered `item` starts within its record.
inline std::int64_t bitOf(const Part& part, std::int64_t item) {
  std::int64_t bit = part.firstBit;
  item -= part.items.begin;
  for (const Stride& stride : part.strides) {
    bit += item % stride.count * stride.bits;
    item /= stride.count;
  }
  return bit;
}

}  // namespace quantscope
