#include <QAbstractButton>
#include <QLabel>
#include <bit>
#include <cmath>
#include <numeric>

#include "engine/calibration/calibration.h"
#include "engine/model/contents.h"
#include "tests/engine/inspect/planted_model.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"
#include "widgets/plots/histogram_plot.h"
#include "widgets/plots/sqnr_plot.h"

namespace quantscope::test {
namespace {

double sumOf(const Bars& bars) {
  return std::accumulate(bars.percents.begin(), bars.percents.end(), 0.0);
}

Histogram histogramOf(const std::vector<float>& values) {
  std::vector<Histogram::Bin> bins;
  bins.reserve(values.size());
  for (const float value : values) {
    bins.push_back({std::bit_cast<std::uint32_t>(value) >> Histogram::kKeyShift, 1});
  }
  return Histogram(bins);
}

class Inspection : public WindowTest {
 protected:
  const HistogramPlot& plot(const char* name) const { return find<HistogramPlot>(name); }
  void select(const char* name) { clickRow(static_cast<int>(*results().model()->find(name))); }
};

TEST_F(Inspection, FiguresAndPlotsAreThoseOfTheSelectedLayer) {
  openFormula();
  clickRow(kLayer2);
  const Statistics& layer = statistics(kLayer2);
  EXPECT_NEAR(figure("mse").toDouble() / layer.mse(), 1, 0.005);
  EXPECT_NEAR(figure("cosine_similarity").toDouble(), layer.cosineSimilarity(), 1e-6);
  EXPECT_NEAR(figure("p99").toDouble() / layer.errorPercentile(0.99), 1, 0.005);
  EXPECT_NEAR(figure("max_abs_error").toDouble() / layer.maxError, 1, 0.005);

  for (const char* name : {"errorPlot", "weightPlot", "codePlot", "scalePlot"}) {
    EXPECT_TRUE(plot(name).canvasWidget()->isVisible()) << name;
    EXPECT_NEAR(sumOf(plot(name).bars()), 100, 0.1) << name;
  }
  EXPECT_EQ(plot("errorPlot").bars().total, 512 * 512);
  EXPECT_EQ(plot("scalePlot").bars().total, 512 * 512 / 32);
  EXPECT_THAT(plot("errorPlot").markers(),
              testing::Contains(testing::FieldsAre(layer.errorPercentile(0.5), QString("p50"))));
  EXPECT_EQ(plot("codePlot").bars().percents.size(), 16);

  setScheme("int3:b64");
  EXPECT_EQ(plot("codePlot").bars().percents.size(), 8);
  EXPECT_EQ(plot("scalePlot").bars().total, 512 * 512 / 64);
}

TEST_F(Inspection, LogarithmicHeightsReachTheLargestError) {
  open({});
  const double linearReach = plot("weightPlot").bars().edges.back();
  choose(find("heights"), "Log");
  EXPECT_TRUE(plot("errorPlot").hasLogarithmicHeights());
  EXPECT_GE(plot("errorPlot").bars().edges.back(),
            statistics(*document_.selection().tensor()).maxError);
  EXPECT_GT(plot("weightPlot").bars().edges.back(), linearReach);
}

TEST_F(Inspection, TheWholeModelOnRequest) {
  openFormula();
  choose(find("scope"), "Whole model");
  EXPECT_EQ(figure("sqnr_db"), figure("total/sqnr_db"));
  EXPECT_EQ(plot("errorPlot").bars().total, 64 * 256 + 512 * 512 + 32 * 128 + 37 * 45);
  setScheme("int6");
  EXPECT_EQ(figure("sqnr_db"), figure("total/sqnr_db"));
}

TEST_F(Inspection, TheLargestErrorLeadsToItsWeight) {
  openFormula();
  press("Ctrl+2");
  ASSERT_FALSE(find("bytePanel").isVisible());
  choose(find("scope"), "Whole model");
  const Totals totals = *results().totals();
  ASSERT_NE(document_.selection().tensor(), totals.maxErrorTensor);
  click(find("maxErrorAt"));
  EXPECT_TRUE(find("bytePanel").isVisible());
  EXPECT_EQ(document_.selection().tensor(), totals.maxErrorTensor);

  const std::int64_t picked = document_.selection().weight();
  waitUntil([&] { return document_.pages().weightAt(picked).has_value(); });
  const auto weight = *document_.pages().weightAt(picked);
  EXPECT_FLOAT_EQ(std::abs(weight.original - weight.reading.decoded), totals.statistics.maxError);
}

TEST_F(Inspection, AKeptTensorShowsItsReasonAndItsWeights) {
  openFormula();
  clickRow(kBias);
  EXPECT_THAT(plot("errorPlot").placeholder(),
              Says(toQString(results().assignment(kBias)->reason)));
  EXPECT_EQ(plot("weightPlot").bars().total, 64);
  EXPECT_EQ(figure("sqnr_db"), "–");
  EXPECT_TRUE(find("byteMessage").isVisible());
}

TEST_F(Inspection, ZeroAndSaturatedScalesAreCalledOut) {
  open(dataPath("samples/awkward/zeros_and_constants.safetensors"));
  select("all_zero");
  EXPECT_EQ(plot("scalePlot").note(), "32 zero");
  EXPECT_EQ(figure("sqnr_db"), "exact");

  setScheme("kbit4");
  open(dataPath("samples/awkward/huge_values.safetensors"));
  select("bf16_large");
  EXPECT_EQ(plot("scalePlot").note(), "32 saturated high");
}

TEST_F(Inspection, ThePinnedSettingIsOverlaidBetweenTheSameEdges) {
  openFormula();
  clickRow(kLayer2);
  const Bars errors = plot("errorPlot").bars();
  const QString sqnr = figure("sqnr_db");
  click(find("pin"));
  setScheme("int6:b64");
  waitUntil([&] { return plot("codePlot").pinnedBars().percents.size() == 16; });
  EXPECT_EQ(plot("errorPlot").pinnedBars().percents, errors.percents);
  EXPECT_EQ(plot("scalePlot").pinnedBars().total, 2 * plot("scalePlot").bars().total);
  for (const char* name : {"errorPlot", "scalePlot"}) {
    EXPECT_EQ(plot(name).pinnedBars().edges, plot(name).bars().edges) << name;
    EXPECT_EQ(plot(name).legend().at(0).text, "A int4");
    EXPECT_EQ(plot(name).legend().at(1).text, "B int6:b64");
  }
  EXPECT_EQ(find<FigureReadout>("sqnr_db").detail() + " dB", "A " + sqnr);
  EXPECT_EQ(find<SqnrPlot>().legend().front().text, kPinnedName);
  choose(find("scope"), "Whole model");
  EXPECT_EQ(plot("errorPlot").pinnedBars().total, plot("errorPlot").bars().total);

  click(find("pin"));
  EXPECT_TRUE(plot("errorPlot").pinnedBars().edges.empty());
  EXPECT_TRUE(plot("errorPlot").legend().empty());
  EXPECT_EQ(find<SqnrPlot>().legend().front().text, "Overall");
}

TEST_F(Inspection, CalibrationAddsItsErrorsAndThoseOfExperts) {
  Planted stack("experts.up_proj", {3, 32, 64});
  for (std::size_t at = 2048; at < 4096; at += 32) stack.values[at] = 0.5F;
  Calibration calibration{.experts = 3, .outputs = 32, .inputs = 64, .shares = {0.5, 0.3, 0.2}};
  for (int input = 0; input < 3 * 64; ++input) calibration.importance.push_back(input % 32 ? 1 : 0);
  calibration.activations = modelOf({{"inputs", {30, 64}}});
  calibration.samples = {{0, {0, 15}}, {0, {15, 24}}, {0, {24, 30}}};
  document_.setModel(
      withContext(modelOf({stack, {"plain", {32, 64}}}),
                  {.calibrations = {std::make_shared<Calibration>(calibration), nullptr}}));
  settle();

  const TensorResult& result = *results().result(0);
  EXPECT_EQ(figure("weighted_error"),
            QString::asprintf("%#.3g%%", 100 * result.weighted.value().relative().value()));
  EXPECT_EQ(figure("output_error"),
            QString::asprintf("%#.3g%%", 100 * result.output.value().relative().value()));
  EXPECT_THAT(find("output_error").toolTip(), Says("proxy"));
  ASSERT_EQ(plot("expertPlot").bars().percents.size(), 3);
  EXPECT_EQ(plot("expertPlot").bars().percents[2], 100 * *result.experts[2].output->relative());
  EXPECT_EQ(plot("expertPlot").note(), "output error, most in 1");

  clickRow(1);
  for (const char* name : {"weighted_error", "output_error", "expertPlot"}) {
    EXPECT_FALSE(find(name).isVisible()) << name;
  }
}

TEST_F(Inspection, PlotsTakeTheKeyboard) {
  openFormula();
  auto& dots = find<SqnrPlot>();
  QTest::keyClick(&dots, Qt::Key_Right);
  EXPECT_EQ(document_.selection().tensor(), kLayer2);
  for (int step = 0; step < 4; ++step) QTest::keyClick(&dots, Qt::Key_Down);
  for (const Tensor tensor : {kLayer1, kLayer2, kLayer10, kRagged}) {
    EXPECT_GE(statistics(tensor).sqnrDb(), statistics(*document_.selection().tensor()).sqnrDb());
  }
  for (int step = 0; step < 9; ++step) QTest::keyClick(&find("codePlot"), Qt::Key_Right);
  EXPECT_THAT(plot("codePlot").accessibleDescription(),
              Says("Code: 8\n" + numberText(plot("codePlot").bars().percents[8])));
}

TEST(Binning, LinearBarsAreExactCounts) {
  std::vector<float> values(20'000);
  for (int at = 0; at < std::ssize(values); ++at) values[at] = FormulaModel::weight(3, at);
  const Histogram histogram = histogramOf(values);
  for (const double reach : {0.011, 0.05, 0.0625, 0.07, reachOf(histogram)}) {
    const Bars bars = linearBars(histogram, reach);
    ASSERT_GE(bars.percents.size(), 32);
    for (std::size_t bar = 0; bar < bars.percents.size(); ++bar) {
      const auto count = std::count_if(values.begin(), values.end(), [&](float value) {
        return value < 0 ? bars.edges[bar] < value && value <= bars.edges[bar + 1]
                         : bars.edges[bar] <= value && value < bars.edges[bar + 1];
      });
      EXPECT_NEAR(bars.percents[bar] * 200, static_cast<double>(count), 1e-6) << reach;
    }
  }
}

TEST(Binning, LogarithmicBarsOfAFlatDistributionAreFlat) {
  std::vector<float> values(40'000);
  for (int at = 0; at < std::ssize(values); ++at) {
    values[at] = std::exp2(static_cast<float>(at) / 10'000 - 9);
  }
  const Bars bars = logarithmicBars(histogramOf(values));
  ASSERT_EQ(bars.percents.size(), 32);
  EXPECT_THAT(bars.percents, testing::Each(testing::DoubleNear(100.0 / 32, 0.05)));
  EXPECT_THAT(logarithmicBars(histogramOf({0, 0.0172F})).percents, testing::ElementsAre(50));
}

TEST(Positions, AreReadAsIndexRowAndColumnOrByAxis) {
  const std::vector<std::int64_t> shape{4, 3, 5};
  EXPECT_EQ(parsePosition(shape, "59"), 59);
  EXPECT_EQ(parsePosition(shape, "7, 2"), 37);
  EXPECT_EQ(parsePosition(shape, positionText(shape, 37)), 37);
  for (const char* bad :
       {"", "60", "-1", "12, 0", "0, 5", "1 2 3 4", "x", "99999999999999999999"}) {
    EXPECT_EQ(parsePosition(shape, bad), std::nullopt) << bad;
  }
}

}  // namespace
}  // namespace quantscope::test
