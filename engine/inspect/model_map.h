#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine/model/model.h"

namespace quantscope {

/// Tensors arranged by their names: a row for each depth, and a column for each role. Outside
/// transformers a row is a numbered block or a layer, and a column is what follows in the name.
struct ModelMap {
  /// Beyond these, neighbouring rows are joined, and columns only count a row's tensors.
  static constexpr int kMostRows = 128;
  static constexpr int kMostColumns = 16;

  /// The column of what stands alone, as an embedding does.
  static constexpr int kWholeRow = -1;

  struct Cell {
    int row = 0;
    int column = 0;
    std::vector<std::size_t> tensors;  ///< More than one for experts, or where rows are joined.
  };

  std::vector<std::string> rows;
  std::vector<std::string> columns;
  std::vector<Cell> cells;  ///< Row by row, from left to right.
};

/// Every one of `tensors`, which ascend, lies in exactly one cell.
ModelMap modelMapOf(const Model& model, std::span<const std::size_t> tensors);

}  // namespace quantscope
