// The plain loops here take their values from Quantizer::readings, which decodes bit by bit, and
// not from the streams that the heat map and the worst blocks are made of.

#include "engine/inspect/heat_map.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "engine/inspect/blocks.h"
#include "engine/inspect/scan.h"
#include "kernels/codec/record_codes.h"
#include "kernels/families/lattice/lattice.h"
#include "tests/engine/inspect/planted_model.h"

namespace quantscope::test {
namespace {

using testing::FloatEq;
using testing::Pointwise;

class Inspect : public testing::Test {
 protected:
  void analyze(const Planted& planted, const char* scheme) {
    model_ = modelOf({planted});
    result_ = quantizer_.analyzeTensor(model_, 0, parseChoice(scheme), task_);
    if (!result_->assignment.scheme) return;
    page_ = quantizer_.readings(*model_, *result_, {0, std::ssize(planted.values)}, task_);
  }

  HeatMap mapOf(Quantity quantity, Area area, Matrix cells) {
    return heatMapOf(quantizer_, model_, *result_, quantity, area, cells, task_);
  }

  float errorAt(std::int64_t weight) const {
    return page_.originals[weight] - page_.readings[weight].decoded;
  }

  ByteLookup bytes() {
    return [this](int plane, std::int64_t offset) {
      const BytePage page = quantizer_.bytes(*model_, *result_, plane, {offset, offset + 1}, task_);
      return std::to_integer<std::uint8_t>(page.bytes.at(0));
    };
  }

  void expectAsPlainLoop(Quantity quantity, Area area, Matrix mostCells) {
    const HeatMap map = mapOf(quantity, area, mostCells);
    ASSERT_LE(map.cells.rows, mostCells.rows);
    ASSERT_LE(map.cells.columns, mostCells.columns);
    const auto cellRow = [&](auto row) { return (row - area.rows.begin) / map.cellSize.rows; };
    const auto cellColumn = [&](auto column) {
      return (column - area.columns.begin) / map.cellSize.columns;
    };
    std::vector<float> peaks(map.cells.size(), -1);
    std::vector<std::int64_t> peakAt(peaks.size());
    std::map<std::int64_t, double> rowSquares;
    std::map<std::int64_t, double> columnSquares;
    for (std::int64_t row = area.rows.begin; row < area.rows.end; ++row) {
      for (std::int64_t column = area.columns.begin; column < area.columns.end; ++column) {
        const std::int64_t weight = row * shownMatrix(model_->tensors()[0]).columns + column;
        const float values[] = {errorAt(weight), page_.originals[weight],
                                page_.readings[weight].scale};
        const float magnitude = std::abs(values[static_cast<int>(quantity)]);
        const std::int64_t cell = cellRow(row) * map.cells.columns + cellColumn(column);
        if (magnitude > peaks.at(cell)) peakAt[cell] = weight;
        peaks[cell] = std::max(peaks[cell], magnitude);
        rowSquares[row] +=
            std::pow(errorAt(weight), 2.0) / static_cast<double>(area.columns.size());
        columnSquares[column] +=
            std::pow(errorAt(weight), 2.0) / static_cast<double>(area.rows.size());
      }
    }
    std::vector<float> rows(map.cells.rows);
    std::vector<float> columns(map.cells.columns);
    for (const auto& [row, mean] : rowSquares) {
      rows[cellRow(row)] = std::max(rows[cellRow(row)], static_cast<float>(std::sqrt(mean)));
    }
    for (const auto& [column, mean] : columnSquares) {
      float& worst = columns[cellColumn(column)];
      worst = std::max(worst, static_cast<float>(std::sqrt(mean)));
    }
    EXPECT_EQ(map.peaks, peaks);
    EXPECT_EQ(map.peakAt, peakAt);
    EXPECT_THAT(map.rowErrors, Pointwise(FloatEq(), rows));
    EXPECT_THAT(map.columnErrors, Pointwise(FloatEq(), columns));
  }

  Quantizer quantizer_ = smallStepQuantizer();
  Task task_;
  ModelPointer model_;
  ResultPointer result_;
  WeightPage page_;
};

constexpr const char* kSchemes[] = {"int4",      "int3:b104:asym", "int8:row",         "nf4:nested",
                                    "q4_k",      "q5_1",           "fp8_e4m3",         "nvfp4",
                                    "kbit3:fit", "kbit4:tiled",    "fp8_e4m3:tile128", "uniquant4"};

TEST_F(Inspect, HeatMapsMatchAPlainLoop) {
  for (const char* scheme : kSchemes) {
    SCOPED_TRACE(scheme);
    analyze({"w", {256, 256}}, scheme);
    for (const Quantity quantity : {Quantity::Error, Quantity::Weights, Quantity::Scales}) {
      if (quantity == Quantity::Scales) expectAsPlainLoop(quantity, {{0, 256}, {0, 256}}, {15, 23});
      expectAsPlainLoop(quantity, {{121, 140}, {97, 171}}, {100, 30});
    }
  }
}

TEST_F(Inspect, AFilterOfAConvolutionIsARowUnderAnyScheme) {
  for (const char* scheme : {"int4", "nf4", "uniquant4"}) {
    analyze({"conv", {24, 15, 3, 3}}, scheme);
    ASSERT_EQ(shownMatrix(model_->tensors()[0]), (Matrix{24, 135}));
    expectAsPlainLoop(Quantity::Scales, {{0, 24}, {0, 135}}, {24, 135});
  }
}

TEST_F(Inspect, OneOutlierSurvivesInARowOfAMillion) {
  constexpr std::int64_t kLength = (1 << 20) + 50;
  Planted planted("w", {2, kLength});
  planted.values[kLength + 777'777] = -9;
  model_ = modelOf({planted});
  result_ = quantizer_.analyzeTensor(model_, 0, parseChoice("int8"), task_);
  const HeatMap whole = mapOf(Quantity::Weights, {{0, 2}, {0, kLength}}, {1, 4});
  EXPECT_EQ(whole.peaks[2], 9);
  EXPECT_EQ(whole.peakAt[2], kLength + 777'777);
  double squares = 0;
  for (const float rms : whole.columnErrors) squares += rms * rms / 4.0;
  EXPECT_NEAR(squares / result_->statistics.mse(), 1, 1e-4);

  std::int64_t bytesRead = 0;
  task_ = Task({}, [&](Progress progress) { bytesRead = progress.done; });
  EXPECT_EQ(mapOf(Quantity::Weights, {{0, 2}, {777'770, 777'780}}, {8, 16}).peaks[17], 9);
  EXPECT_EQ(bytesRead, 20 * sizeof(float));
}

TEST_F(Inspect, AKeptTensorShowsItsWeightsAndWhereTheyAreNotFinite) {
  Planted planted("w", {64, 64});
  planted.values[64 * 40 + 3] = NAN;
  analyze(planted, "int4");
  const Area all{{0, 64}, {0, 64}};
  const HeatMap map = mapOf(Quantity::Weights, all, {2, 2});
  EXPECT_THAT(map.peaks,
              testing::ElementsAre(testing::Lt(1), testing::Lt(1), INFINITY, testing::Lt(1)));
  EXPECT_EQ(map.peakAt[2], 64 * 40 + 3);
  EXPECT_TRUE(map.rowErrors.empty());
  EXPECT_THROW(mapOf(Quantity::Error, all, {2, 2}), std::invalid_argument);
  EXPECT_THROW(mapOf(Quantity::Weights, {{0, 65}, {0, 64}}, {2, 2}), std::invalid_argument);

  analyze({"w", {64, 64}}, "bf16");
  EXPECT_FALSE(hasQuantity(model_->tensors()[0], *result_, Quantity::Scales));
  expectAsPlainLoop(Quantity::Error, all, {9, 9});
}

TEST_F(Inspect, WorstBlocksMatchAPlainLoop) {
  constexpr std::int64_t kRows = 21;
  constexpr std::int64_t kColumns = 700;
  const std::tuple<const char*, std::int64_t, std::int64_t> cases[] = {
      {"int4", kColumns, 32},
      {"int4:row", kColumns, 256},
      {"nf4", kRows * kColumns, 64},
      {"fp8_e4m3", kRows * kColumns, 256},
      {"f16", kRows * kColumns, 256}};
  for (const auto& [scheme, rowLength, size] : cases) {
    SCOPED_TRACE(scheme);
    analyze({"w", {kRows, kColumns}}, scheme);
    std::vector<BlockError> all;
    for (std::int64_t weight = 0; weight < kRows * kColumns; ++weight) {
      if (weight % rowLength % size == 0) all.push_back({{weight, weight}});
      all.back().weights.end = weight + 1;
      all.back().errorSquares += std::pow(errorAt(weight), 2.0);
      all.back().peak = std::max(all.back().peak, std::abs(page_.originals[weight]));
    }
    std::ranges::stable_sort(all, std::greater(), &BlockError::errorSquares);
    const std::vector<BlockError> worst = worstBlocksOf(quantizer_, model_, *result_, 10, task_);
    ASSERT_EQ(worst.size(), 10);
    for (std::size_t rank = 0; rank < worst.size(); ++rank) {
      EXPECT_EQ(worst[rank].weights, all[rank].weights);
      EXPECT_DOUBLE_EQ(worst[rank].errorSquares, all[rank].errorSquares);
      EXPECT_EQ(worst[rank].peak, all[rank].peak);
      EXPECT_EQ(std::abs(errorAt(worst[rank].maxErrorAt)), worst[rank].maxError);
    }
  }
  analyze({"w", {kRows, kColumns}}, "f32");
  EXPECT_TRUE(worstBlocksOf(quantizer_, model_, *result_, 10, task_).empty());
}

TEST_F(Inspect, LevelsAndStoredBitsGiveWhatAWeightDecodesTo) {
  std::vector<std::string> schemes(std::begin(kSchemes), std::end(kSchemes));
  for (const SchemeType& type : schemeTable()) schemes.push_back(type.name);
  for (const std::string& scheme : schemes) {
    SCOPED_TRACE(scheme);
    analyze({"w", {4, 256}}, scheme.c_str());
    const Layout layout(*result_->assignment.scheme, result_->assignment.matrix);
    const std::vector<float> levels = codeLevelsOf(layout, bytes()).value();
    EXPECT_EQ(levels.empty(), layout.scheme().scale == ScaleType::None);
    for (const std::int64_t weight : {0, 301, 1023}) {
      const Reading& reading = page_.readings[weight];
      std::uint32_t code = storedItemsOf(layout, weight, bytes()).value().front().bits;
      if (scheme == "tq1_0") code = digitOf(code, digitPlaceOf(weight % 256).digit);
      EXPECT_EQ(code, reading.code);
      if (levels.empty()) continue;
      const auto fits = [&](float level) {
        return level * reading.scale + reading.offset.value_or(0) == reading.decoded;
      };
      // A lattice's code names a row of the grid, and not one level.
      EXPECT_TRUE(isLattice(layout.scheme()) ? std::ranges::any_of(levels, fits)
                                             : fits(levels.at(reading.code)));
    }
    EXPECT_FALSE(storedItemsOf(layout, 0, [](int, std::int64_t) { return std::nullopt; }));
  }
}

}  // namespace
}  // namespace quantscope::test
