#pragma once

#include <cstdint>
#include <vector>

#include "engine/io/byte_source.h"
#include "kernels/schemes/layout.h"

namespace quantscope {

/// The bytes of a matrix whose groups are scattered over its columns, as a g_idx says. With the
/// columns sorted by group they have a scheme's layout, which counts places in that order.
struct ActOrder {
  Scheme scheme;
  Matrix matrix;
  std::vector<Extent> planes;
  std::vector<std::int32_t> columns;  ///< By place in a row.
  std::vector<std::int32_t> places;   ///< By column.

  std::int64_t weightAt(std::int64_t place) const { return withinRow(place, columns); }
  std::int64_t placeOf(std::int64_t weight) const { return withinRow(weight, places); }

 private:
  std::int64_t withinRow(std::int64_t index, const std::vector<std::int32_t>& map) const {
    return index - index % matrix.columns + map[index % matrix.columns];
  }
};

/// For the heading of a view of such bytes.
constexpr const char* kActOrderNote = "columns sorted by their group in g_idx";

}  // namespace quantscope
