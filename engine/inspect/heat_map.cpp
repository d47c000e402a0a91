#include "engine/inspect/heat_map.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

#include "engine/inspect/scan.h"
#include "kernels/reading.h"

namespace quantscope {
namespace {

constexpr std::int64_t kMostSummedColumns = std::int64_t{1} << 20;
constexpr std::int64_t kChunkWeights = std::int64_t{1} << 20;

/// Stepping over fewer weights at the ends of each row costs more than reading them.
constexpr std::int64_t kLongestGap = std::int64_t{1} << 16;

/// Takes consecutive weights in order, and keeps what the map needs of those within its area.
class Reducer {
 public:
  Reducer(HeatMap& map, std::int64_t rowLength)
      : map_(map),
        rowLength_(rowLength),
        columnsPerSum_(map.area.columns.size() > kMostSummedColumns ? map.cellSize.columns : 1),
        columnSquares_(ceilDiv(map.area.columns.size(), columnsPerSum_)) {}

  void addPeaks(Range weights, std::span<const float> values) {
    forEachCell(weights, [&](std::int64_t row, std::int64_t column, Range part) {
      const std::int64_t cell = row * map_.cells.columns + column;
      float peak = map_.peaks[cell];
      for (std::int64_t weight = part.begin; weight < part.end; ++weight) {
        const float magnitude = std::abs(values[weight - weights.begin]);
        if (magnitude <= peak || std::isinf(peak)) continue;
        peak = std::isnan(magnitude) ? std::numeric_limits<float>::infinity() : magnitude;
        map_.peakAt[cell] = weight;
      }
      map_.peaks[cell] = peak;
    });
  }

  void addErrors(Range weights, std::span<const float> errors) {
    const Range& shown = map_.area.columns;
    forEachShownRow(weights, [&](std::int64_t row, Range columns) {
      const std::int64_t start = row * rowLength_ - weights.begin;
      for (std::int64_t column = columns.begin; column < columns.end; ++column) {
        const double error = errors[start + column];
        const std::int64_t at = column - shown.begin;
        rowSquares_ += error * error;
        columnSquares_[columnsPerSum_ == 1 ? at : at / columnsPerSum_] += error * error;
      }
      if (columns.end < shown.end) return;
      keepLarger(map_.rowErrors[(row - map_.area.rows.begin) / map_.cellSize.rows],
                 std::exchange(rowSquares_, 0), shown.size());
    });
  }

  void finishErrors() {
    for (std::int64_t sum = 0; sum < std::ssize(columnSquares_); ++sum) {
      const std::int64_t first = sum * columnsPerSum_;
      const std::int64_t columns = std::min(columnsPerSum_, map_.area.columns.size() - first);
      keepLarger(map_.columnErrors[first / map_.cellSize.columns], columnSquares_[sum],
                 columns * map_.area.rows.size());
    }
  }

 private:
  static void keepLarger(float& rms, double squares, std::int64_t count) {
    rms = std::max(rms, static_cast<float>(std::sqrt(squares / static_cast<double>(count))));
  }

  template <typename Visit>
  void forEachShownRow(Range weights, const Visit& visit) const {
    const Range& shown = map_.area.columns;
    forEachRow(weights, rowLength_, [&](std::int64_t row, Range columns) {
      const Range both{std::max(columns.begin, shown.begin), std::min(columns.end, shown.end)};
      if (!both.empty() && map_.area.rows.contains(row)) visit(row, both);
    });
  }

  template <typename Visit>
  void forEachCell(Range weights, const Visit& visit) const {
    const std::int64_t left = map_.area.columns.begin;
    const std::int64_t width = map_.cellSize.columns;
    forEachShownRow(weights, [&](std::int64_t row, Range columns) {
      const std::int64_t cellRow = (row - map_.area.rows.begin) / map_.cellSize.rows;
      std::int64_t cell = (columns.begin - left) / width;
      for (std::int64_t next = columns.begin; next < columns.end; ++cell) {
        const std::int64_t end = std::min(left + (cell + 1) * width, columns.end);
        visit(cellRow, cell, Range{row * rowLength_ + next, row * rowLength_ + end});
        next = end;
      }
    });
  }

  HeatMap& map_;
  std::int64_t rowLength_;
  std::int64_t columnsPerSum_;
  std::vector<double> columnSquares_;
  double rowSquares_ = 0;
};

/// A chunk's planes, with zeros in place of those that hold only codes.
std::vector<std::vector<std::byte>> scalePlanesOf(Quantizer& quantizer, const PreparedModel& model,
                                                  const TensorResult& result, const Layout& layout,
                                                  const Chunk& chunk, Task& task) {
  std::vector<char> wanted(layout.planes().size());
  for (const Field& field : layout.fields()) {
    if (field.role == Role::Code) continue;
    for (const Part& part : field.parts) wanted[part.plane] = 1;
  }
  std::vector<std::vector<std::byte>> planes(wanted.size());
  for (int plane = 0; plane < std::ssize(planes); ++plane) {
    if (wanted[plane] != 0) {
      for (const Range& piece : layout.piecesOf(plane, chunk)) {
        const BytePage page = quantizer.bytes(model, result, plane, piece, task);
        planes[plane].insert(planes[plane].end(), page.bytes.begin(), page.bytes.end());
      }
    }
    planes[plane].resize(layout.bytesOf(plane, chunk));
  }
  return planes;
}

/// Streams the scale of each weight, of the chunks that cover `weights`.
void scanScales(Quantizer& quantizer, const PreparedModel& model, const TensorResult& result,
                Range weights, Task& task, const FloatSink& sink) {
  const Layout layout(*result.assignment.scheme, result.assignment.matrix);
  const Blocks groups(layout, weightsPerScale(layout));
  std::vector<float> scales;
  for (const Chunk& chunk : layout.chunks(weights, kChunkWeights)) {
    const auto stored = scalePlanesOf(quantizer, model, result, layout, chunk, task);
    std::vector<const std::byte*> planes;
    planes.reserve(stored.size());
    for (const std::vector<std::byte>& plane : stored) planes.push_back(plane.data());

    std::vector<std::int64_t> firsts;
    groups.forEach(chunk.weights(), [&](Range, Range part) { firsts.push_back(part.begin); });
    const std::vector<Reading> readings = readWeightsAt(layout.scheme(), chunk, planes, firsts);
    firsts.push_back(chunk.weights().end);
    scales.clear();
    for (std::size_t group = 0; group < readings.size(); ++group) {
      scales.insert(scales.end(), firsts[group + 1] - firsts[group], readings[group].scale);
    }
    sink(chunk.weights(), scales);
    const Range all = chunk.weights();
    const std::int64_t done = std::min(all.end, weights.end) - std::max(all.begin, weights.begin);
    task.advance(std::max<std::int64_t>(done, 0) * bytesOf(model.tensors()[result.tensor].type));
  }
}

HeatMap emptyMap(Quantity quantity, Area area, Matrix mostCells, bool withErrors) {
  HeatMap map{
      quantity,
      area,
      {ceilDiv(area.rows.size(), mostCells.rows), ceilDiv(area.columns.size(), mostCells.columns)}};
  map.cells = {ceilDiv(area.rows.size(), map.cellSize.rows),
               ceilDiv(area.columns.size(), map.cellSize.columns)};
  map.peaks.assign(map.cells.size(), -1);  // So that a cell of zeros has a place too.
  map.peakAt.resize(map.cells.size());
  if (withErrors) {
    map.rowErrors.resize(map.cells.rows);
    map.columnErrors.resize(map.cells.columns);
  }
  return map;
}

bool liesWithin(Range range, std::int64_t length) {
  return !range.empty() && range.begin >= 0 && range.end <= length;
}

}  // namespace

bool hasQuantity(const TensorInfo& tensor, const TensorResult& result, Quantity quantity) {
  const OptionalScheme& scheme = result.assignment.scheme;
  if (tensor.elements() == 0) return false;
  if (quantity == Quantity::Weights) return scheme || result.profile;
  return scheme && (quantity == Quantity::Error || scheme->scale != ScaleType::None);
}

HeatMap heatMapOf(Quantizer& quantizer, const ModelPointer& model, const TensorResult& result,
                  Quantity quantity, Area area, Matrix mostCells, Task& task) {
  const TensorInfo& tensor = model->tensors().at(result.tensor);
  const Matrix matrix = shownMatrix(tensor);
  if (!hasQuantity(tensor, result, quantity) || !liesWithin(area.rows, matrix.rows) ||
      !liesWithin(area.columns, matrix.columns) || mostCells.rows < 1 || mostCells.columns < 1) {
    throw std::invalid_argument(tensor.name + " has no such heat map");
  }
  const bool quantized = result.assignment.scheme.has_value();
  HeatMap map = emptyMap(quantity, area, mostCells, quantized);
  Reducer reducer(map, matrix.columns);
  const FloatSink addPeaks = [&](Range weights, std::span<const float> values) {
    reducer.addPeaks(weights, values);
  };
  std::vector<float> errors;
  const Quantizer::ValueSink addValues = [&](Range weights, std::span<const float> originals,
                                             std::span<const float> decoded) {
    errors.resize(originals.size());
    std::ranges::transform(originals, decoded, errors.begin(), std::minus());
    reducer.addErrors(weights, errors);
    if (quantity == Quantity::Error) addPeaks(weights, errors);
    if (quantity == Quantity::Weights) addPeaks(weights, originals);
  };

  const std::int64_t gap = matrix.columns - area.columns.size();
  const std::int64_t rowsPerRead = gap > kLongestGap ? 1 : area.rows.size();
  const std::int64_t weightsPerRead = rowsPerRead * matrix.columns - gap;
  task.expect(area.rows.size() / rowsPerRead * weightsPerRead * bytesOf(tensor.type) *
              (quantity == Quantity::Scales ? 2 : 1));
  for (std::int64_t row = area.rows.begin; row < area.rows.end; row += rowsPerRead) {
    const std::int64_t first = row * matrix.columns + area.columns.begin;
    const Range weights{first, first + weightsPerRead};
    if (quantized) {
      quantizer.reconstruct(model, result, weights, task, addValues);
    } else {
      scanWeights(*model, result.tensor, weights, task, addPeaks);
    }
    if (quantity == Quantity::Scales)
      scanScales(quantizer, *model, result, weights, task, addPeaks);
  }
  if (quantized) reducer.finishErrors();
  return map;
}

}  // namespace quantscope
