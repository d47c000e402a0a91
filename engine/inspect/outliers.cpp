#include "engine/inspect/outliers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/inspect/scan.h"

namespace quantscope {
namespace {

constexpr std::int64_t kFewestRows = 8;
constexpr std::int64_t kFewestColumns = 16;

/// Bounds the memory. No layer has as many inputs.
constexpr std::int64_t kMostColumns = std::int64_t{1} << 20;

void scanAll(const PreparedModel& model, std::size_t tensor, Task& task, const FloatSink& sink) {
  const TensorInfo& info = model.tensors()[tensor];
  task.expect(info.readableBytes());
  scanWeights(model, tensor, {0, info.elements()}, task, sink);
}

/// Gathers one crest, group by group.
struct CrestSums {
  double squares = 0;
  double peakSquares = 0;
  float peak = 0;
  std::int64_t count = 0;

  void add(float magnitude) {
    squares += static_cast<double>(magnitude) * magnitude;
    peak = std::max(peak, magnitude);
    ++count;
  }

  void endGroup() {
    peakSquares += static_cast<double>(peak) * peak * static_cast<double>(count);
    peak = 0;
    count = 0;
  }

  double crest() const { return squares > 0 ? std::sqrt(peakSquares / squares) : 0; }
};

}  // namespace

OutlierColumns outlierColumnsOf(const PreparedModel& model, std::size_t tensor, Task& task) {
  const Matrix matrix = shownMatrix(model.tensors()[tensor]);
  if (matrix.rows < kFewestRows || matrix.columns < kFewestColumns ||
      matrix.columns > kMostColumns) {
    return {};
  }
  std::vector<double> squares(matrix.columns);
  std::vector<double> peakSquares(matrix.columns);
  std::vector<std::int64_t> peakRows(matrix.columns);
  scanAll(model, tensor, task, [&](Range weights, std::span<const float> values) {
    const float* next = values.data();
    forEachRow(weights, matrix.columns, [&](std::int64_t row, Range columns) {
      for (std::int64_t column = columns.begin; column < columns.end; ++column, ++next) {
        const double square = static_cast<double>(*next) * *next;
        squares[column] += square;
        if (square <= peakSquares[column]) continue;
        peakSquares[column] = square;
        peakRows[column] = row;
      }
    });
  });

  // Columns of zeros, as pruning leaves them, would make every other one an outlier.
  std::vector<double> inUse = squares;
  std::erase(inUse, 0.0);
  if (inUse.empty()) return {};
  const auto median = inUse.begin() + std::ssize(inUse) / 2;
  std::ranges::nth_element(inUse, median);

  OutlierColumns found;
  for (std::int64_t column = 0; column < matrix.columns; ++column) {
    if (std::sqrt(squares[column] / *median) >= OutlierColumns::kLeastRatio) {
      found.columns.push_back(column);
    }
  }
  if (found.columns.empty()) return found;
  std::ranges::stable_sort(found.columns, std::greater(),
                           [&](std::int64_t column) { return squares[column]; });
  const std::int64_t largest = found.columns.front();
  found.ratio = std::sqrt(squares[largest] / *median);
  found.peakAt = peakRows[largest] * matrix.columns + largest;
  return found;
}

CrestFactor crestFactorOf(const PreparedModel& model, const TensorResult& result,
                          std::span<const std::int64_t> columns, Task& task) {
  const Layout layout(*result.assignment.scheme, result.assignment.matrix);
  const std::int64_t sharing = weightsPerScale(layout);
  const Blocks groups(layout, sharing > 0 ? sharing : Blocks::kLongestShown);
  const std::int64_t rowLength = shownMatrix(model.tensors()[result.tensor]).columns;
  std::vector<char> leftOut(columns.empty() ? 0 : rowLength);
  for (const std::int64_t column : columns) leftOut[column] = 1;

  CrestFactor crest;
  CrestSums all;
  CrestSums others;
  std::int64_t peakAt = 0;
  float faintest = std::numeric_limits<float>::infinity();
  scanAll(model, result.tensor, task, [&](Range weights, std::span<const float> values) {
    std::int64_t column = weights.begin % rowLength;
    groups.forEach(weights, [&](Range group, Range part) {
      for (std::int64_t weight = part.begin; weight < part.end; ++weight) {
        const float magnitude = std::abs(values[weight - weights.begin]);
        if (magnitude > all.peak) peakAt = weight;
        all.add(magnitude);
        if (leftOut.empty() || leftOut[column] == 0) others.add(magnitude);
        if (++column == rowLength) column = 0;
      }
      if (part.end < group.end) return;
      if (all.peak > 0 && all.peak < faintest) {
        faintest = all.peak;
        crest.faintestAt = peakAt;
      }
      all.endGroup();
      others.endGroup();
    });
  });
  crest.all = all.crest();
  crest.withoutColumns = others.crest();
  return crest;
}

std::optional<std::int64_t> firstNonFinite(const PreparedModel& model, std::size_t tensor,
                                           Task& task) {
  std::optional<std::int64_t> first;
  scanAll(model, tensor, task, [&](Range weights, std::span<const float> values) {
    if (first) return;
    const auto found = std::ranges::find_if(values, [](float one) { return !std::isfinite(one); });
    if (found != values.end()) first = weights.begin + (found - values.begin());
  });
  return first;
}

double kurtosisOf(const Profile& profile) {
  double squares = 0;
  double fourths = 0;
  for (const Histogram::Bin& bin : profile.values.bins()) {
    const double square = std::pow((bin.lower() + bin.upper()) / 2, 2);
    squares += square * static_cast<double>(bin.count);
    fourths += square * square * static_cast<double>(bin.count);
  }
  if (squares <= 0) return 0;
  return fourths / squares / squares * static_cast<double>(profile.values.total());
}

}  // namespace quantscope
