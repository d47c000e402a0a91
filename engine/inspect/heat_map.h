#pragma once

#include <cstdint>
#include <vector>

#include "engine/analysis/quantizer.h"

namespace quantscope {

enum class Quantity { Error, Weights, Scales };

/// Some rows and columns of a tensor's shownMatrix.
struct Area {
  Range rows;
  Range columns;
  bool operator==(const Area&) const = default;
};

/// Magnitudes over an area, reduced to cells by their maximum, so that every outlier survives.
struct HeatMap {
  Quantity quantity = Quantity::Error;
  Area area;
  Matrix cellSize;  ///< In weights. The last row and column of cells may hold fewer.
  Matrix cells;
  std::vector<float> peaks;          ///< By cell, row-major. Infinite where there is a NaN or Inf.
  std::vector<std::int64_t> peakAt;  ///< The first weight of each cell that has its peak.

  /// For each row of cells, the RMS error within the area of its worst row of weights. Empty for a
  /// kept tensor.
  std::vector<float> rowErrors;
  /// The same for columns. Beyond 2^20 of them, it is the RMS error of the cell's columns together.
  std::vector<float> columnErrors;
};

/// Whether heatMapOf can show `quantity`: a kept tensor has only weights, and a cast no scales.
bool hasQuantity(const TensorInfo& tensor, const TensorResult& result, Quantity quantity);

/// Reads only the area's rows, and takes memory for `mostCells` alone. Throws
/// std::invalid_argument for a quantity or an area that the tensor lacks.
HeatMap heatMapOf(Quantizer& quantizer, const ModelPointer& model, const TensorResult& result,
                  Quantity quantity, Area area, Matrix mostCells, Task& task);

}  // namespace quantscope
