#include <QWheelEvent>
#include <algorithm>
#include <cmath>

#include "engine/compare/compare.h"
#include "engine/export/export.h"
#include "engine/inspect/scan.h"
#include "engine/platform/output_file.h"
#include "engine/report/outcome.h"
#include "engine/saved/saved_analysis.h"
#include "engine/session/open_model.h"
#include "tests/support/files.h"
#include "tests/window/explore_fixture.h"
#include "widgets/bytes/byte_panel.h"
#include "widgets/common/wording.h"
#include "widgets/plots/histogram_plot.h"

namespace quantscope::test {
namespace {

using Explore = ExploreTest;

void turnWheel(const Plot& plot, QPointF point, int notches) {
  QWheelEvent event(point, plot.canvasWidget()->mapToGlobal(point), {}, {0, 120 * notches}, {}, {},
                    Qt::NoScrollPhase, false);
  QApplication::sendEvent(plot.canvasWidget(), &event);
}

TEST_F(Explore, FromModelToBitInThreeClicks) {
  openPlanted();
  clickCell(kFaulty);
  EXPECT_THAT(map().map().columns, testing::ElementsAre("k", "v"));
  ASSERT_EQ(selection_.tensor(), kFaulty);
  EXPECT_EQ(picked(), statistics(kFaulty).maxErrorAt);
  waitUntil([&] { return !label("verdict").isEmpty(); });
  EXPECT_THAT(label("verdict"), Says("Column 401 is"));

  choose(find("heatMapQuantity"), "Weights");
  ASSERT_GT(waitForPicture(heat()).cellSize.size(), 1);
  clickAt(heat(), heat().toPixel(kOutlierColumn, 333) + QPointF(2, 1));
  ASSERT_EQ(picked(), kSpike);
  waitForBlock();
  const BlockPlot::Content& content = block().content();
  ASSERT_EQ(content.weights, (Range{kSpike - 17, kSpike + 15}));
  EXPECT_EQ(content.values[17].original, 2.5F);
  ASSERT_EQ(content.groups.size(), 1);
  EXPECT_THAT(content.groups[0].levels, testing::AllOf(testing::SizeIs(16), testing::Contains(2.5F),
                                                       testing::Contains(-7 * 2.5F / 8)));

  // The spike sets a scale of -0.3125, which is 0xb500, and its neighbours all round to zero.
  clickAt(block(), block().toPixel(20, 1));
  EXPECT_EQ(picked(), kSpike + 3);
  waitUntil([&] { return label("pickedWeight") == "Weight [333, 404]"; });
  EXPECT_THAT(label("storedBits"), testing::AllOf(Says(">1000<"), Says("10110101&nbsp;00000000")));

  click(find("showBytes"));
  EXPECT_TRUE(find("bytePanel").isVisible());
  EXPECT_EQ(find<BytePanel>().marks().weight, kSpike + 3);
  waitUntil([&] { return find<HistogramPlot>("scalePlot").picked() == 0.3125; });
  EXPECT_EQ(find<HistogramPlot>("codePlot").picked(), 8);
  EXPECT_EQ(find<HistogramPlot>("errorPlot").picked(), plantedLayers()[kFaulty].values[kSpike + 3]);
}

TEST_F(Explore, ACodeInTwosComplementHasItsSign) {
  std::vector<Planted> layers = plantedLayers();
  layers[kFaulty].values[kSpike] = -2.5F;
  openPlanted(layers);
  setScheme("q8_0");
  clickCell(kFaulty);
  selection_.select(kFaulty, kSpike);
  waitUntil([&] { return label("pickedWeight") == "Weight [333, 401]"; });
  EXPECT_THAT(label("storedBits"), testing::AllOf(Says(">10000001<"), Says(">-127<")));
}

TEST_F(Explore, ZoomingRefinesDownToSingleWeights) {
  openPlanted();
  clickCell(kFaulty);
  const HeatMap whole = waitForPicture(heat());
  EXPECT_FLOAT_EQ(std::ranges::max(whole.peaks), statistics(kFaulty).maxError);

  turnWheel(heat(), heat().toPixel(200, 500), 8);
  const HeatMap& close = waitForPicture(heat());
  EXPECT_EQ(close.cellSize, (Matrix{1, 1}));
  EXPECT_TRUE(close.area.rows.contains(500) && close.area.columns.contains(200));
  clickAt(heat(), heat().toPixel(200, 500));
  EXPECT_EQ(picked(), 500 * kColumns + 200);

  const Area before = heat().area();
  QWidget* canvas = heat().canvasWidget();
  const QPoint from = heat().toPixel(200, 500).toPoint();
  const QPoint to = heat().toPixel(190, 497).toPoint();
  QTest::mousePress(canvas, Qt::LeftButton, {}, from);
  QTest::mouseMove(canvas, to);
  QTest::mouseRelease(canvas, Qt::LeftButton, {}, to);
  EXPECT_EQ(heat().area().columns.begin, before.columns.begin + 10);
  EXPECT_EQ(heat().area().rows.begin, before.rows.begin + 3);
  EXPECT_EQ(picked(), 500 * kColumns + 200);

  click(find("heatMapAll"));
  EXPECT_EQ(waitForPicture(heat()).peaks, whole.peaks);

  // The strip above the map stands for whole columns.
  clickAt(heat(), {heat().toPixel(kOutlierColumn, 0).x(), heat().plotArea().top() - 8.0});
  EXPECT_NEAR(static_cast<double>(picked() % kColumns), kOutlierColumn, 10);
}

TEST_F(Explore, AWorstBlockLeadsEveryViewToIt) {
  openPlanted();
  clickCell(kFaulty);
  waitForPicture(heat());
  turnWheel(heat(), heat().toPixel(5, 5), 8);
  const auto& worst = find<WorstBlockTable>().blocks();
  waitUntil([&] { return !worst.empty(); });
  auto& list = find<QTableWidget>("worstBlocks");
  QTest::mouseClick(list.viewport(), Qt::LeftButton, {},
                    list.visualItemRect(list.item(2, 1)).center());
  EXPECT_EQ(picked(), worst[2].maxErrorAt);
  EXPECT_TRUE(heat().area().columns.contains(picked() % kColumns));
  EXPECT_TRUE(heat().area().rows.contains(picked() / kColumns));
  waitForBlock();
  EXPECT_EQ(block().content().weights, worst[2].weights);
  EXPECT_EQ(worst[2].weights.begin % kColumns, 384);

  QTest::keyClick(&list, Qt::Key_Down);
  EXPECT_EQ(picked(), worst[3].maxErrorAt);
  QTest::keyClick(&block(), Qt::Key_PageDown);
  EXPECT_TRUE(list.selectedItems().isEmpty());
}

TEST_F(Explore, ASignedCodeIsToldWithItsSign) {
  openPlanted();
  setScheme("q8_0");
  clickCell(0);
  waitUntil([&] { return !block().isStale() && block().content().groups.size() == 1; });
  const auto& values = block().content().values;
  const auto lowest = std::ranges::min_element(values, {}, [](auto& one) { return one.original; });
  const int code = static_cast<int>(std::lround(lowest->original / lowest->reading.scale));
  ASSERT_LT(code, 0);
  clickAt(block(), block().toPixel(static_cast<double>(lowest - values.begin()), 0));
  QTest::keyClick(&block(), lowest == values.begin() ? Qt::Key_Right : Qt::Key_Left);
  QTest::keyClick(&block(), lowest == values.begin() ? Qt::Key_Left : Qt::Key_Right);
  EXPECT_THAT(block().accessibleDescription(), Says("Code: " + QString::number(code)));
}

TEST_F(Explore, EveryViewTakesTheKeyboard) {
  openPlanted();
  clickCell(0);
  EXPECT_TRUE(map().hasFocus());
  QTest::keyClick(&map(), Qt::Key_Down);
  QTest::keyClick(&map(), Qt::Key_Right);
  EXPECT_EQ(selection_.tensor(), 3);
  EXPECT_THAT(map().accessibleDescription(), Says("layers.1.v_proj.weight"));
  QTest::keyClick(&map(), Qt::Key_Home);
  EXPECT_EQ(selection_.tensor(), kFaulty);

  choose(find("heatMapQuantity"), "Weights");
  waitForPicture(heat());
  QTest::keyClick(&heat(), Qt::Key_Home);
  EXPECT_EQ(picked(), kSpike);
  for (int step = 0; step < 4; ++step) QTest::keyClick(&heat(), Qt::Key_Plus);
  waitForPicture(heat());
  QTest::keyClick(&heat(), Qt::Key_Up);
  EXPECT_EQ(picked(), kSpike - kColumns);
  waitForBlock();
  QTest::keyClick(&block(), Qt::Key_Left);
  EXPECT_EQ(picked(), kSpike - kColumns - 1);
  QTest::keyClick(&heat(), Qt::Key_0);
  EXPECT_EQ(heat().area(), (Area{{0, kRows}, {0, kColumns}}));
}

TEST_F(Explore, ViewsFollowTheScheme) {
  openPlanted();
  clickCell(kFaulty);
  const float before = std::ranges::max(waitForPicture(heat()).peaks);
  setScheme("q4_k");
  waitUntil([&] { return std::ranges::max(waitForPicture(heat()).peaks) != before; });
  EXPECT_FLOAT_EQ(std::ranges::max(heat().picture()->map().peaks), statistics(kFaulty).maxError);
  waitUntil([&] { return block().content().groups.size() == 8; });
  waitUntil([&] { return label("storedBits").count("<tr>") == 5; });

  choose(find("heatMapQuantity"), "Scales");
  EXPECT_NEAR(std::ranges::max(waitForPicture(heat()).peaks), 2.5 / 15, 0.02);
  setScheme("bf16");
  waitUntil([&] { return heat().placeholder() == "This scheme stores no scales."; });
  waitUntil([&] { return block().content().groups.empty(); });
}

/// How far the darkest pixel of a widget is from the lightest.
int contrastOf(QWidget& widget) {
  const QImage image =
      widget.window()->grab({widget.mapTo(widget.window(), QPoint()), widget.size()}).toImage();
  int darkest = 255;
  int lightest = 0;
  for (int y = 0; y < image.height(); ++y) {
    for (int x = 0; x < image.width(); ++x) {
      darkest = std::min(darkest, qGray(image.pixel(x, y)));
      lightest = std::max(lightest, qGray(image.pixel(x, y)));
    }
  }
  return lightest - darkest;
}

TEST_F(Explore, ThePickedWeightIsDimmedWhileItIsStale) {
  openFormula();
  const auto expectDimmedBy = [this](const char* scheme, std::initializer_list<const char*> names) {
    waitUntil([&] { return document_.pages().weightAt(picked()).has_value(); });
    QApplication::processEvents();
    std::vector<int> fresh;
    for (const char* name : names) fresh.push_back(contrastOf(find(name)));
    document_.setRecipe({parseScheme(scheme)});  // No result comes until events are processed.
    auto before = fresh.begin();
    for (const char* name : names) EXPECT_LT(contrastOf(find(name)), 0.7 * *before++) << name;
    EXPECT_FALSE(find("copyHex").isEnabled());
    settle();
    EXPECT_TRUE(find("copyHex").isEnabled());
  };
  expectDimmedBy("int3", {"weightCard", "diagram", "readings"});

  document_.showPage(Page::Explore);
  waitForBlock();
  waitUntil([&] { return !label("storedBits").isEmpty(); });
  expectDimmedBy("int5", {"pickedWeight", "pickedValues", "storedBits"});
  waitUntil([&] { return find("storedBits").isEnabled() && !block().isStale(); });
}

TEST_F(Explore, ThePinnedSettingIsOverlaid) {
  openPlanted();
  clickCell(kFaulty);
  const std::vector<float> pinnedErrors = waitForPicture(heat()).columnErrors;
  click(find("pin"));
  setScheme("int6");
  waitUntil([&] {
    const auto& picture = heat().picture();
    return picture->pinned() && picture->map().columnErrors != pinnedErrors &&
           block().showsPinned();
  });
  const HeatMap& pinned = *heat().picture()->pinned();
  EXPECT_FLOAT_EQ(std::ranges::max(pinned.columnErrors), std::ranges::max(pinnedErrors));
  waitUntil([&] { return map().legend().size() == 2; });
  EXPECT_EQ(heat().legend().size(), 2);

  click(find("pin"));
  waitUntil(
      [&] { return map().legend().empty() && heat().legend().empty() && !block().showsPinned(); });
}

TEST_F(Explore, ReadsNothingWhileHiddenAndReportsAFailure) {
  openFormula();
  clickCell(kLayer2);
  waitForPicture(heat());
  waitUntil([&] { return !label("verdict").isEmpty(); });
  document_.showPage(Page::Layers);
  clickRow(kLayer1);
  QTest::qWait(100);
  EXPECT_FALSE(heat().picture());
  EXPECT_TRUE(find<WorstBlockTable>().blocks().empty());

  clickRow(kBias);
  formula_->failFromNowOn();
  document_.showPage(Page::Explore);
  waitUntil([&] { return heat().placeholder().contains("the disk has gone"); });
  EXPECT_THAT(block().placeholder(), Says("Kept"));
}

TEST_F(Explore, ShowsEveryTensorOfAwkwardAndForeignModels) {
  openFormula();
  click(find("all"));
  document_.showPage(Page::Explore);
  for (const char* file :
       {"awkward/odd_shapes.safetensors", "awkward/non_finite.safetensors",
        "awkward/zeros_and_constants.safetensors", "awkward/huge_values.safetensors",
        "awkward/no_tensors.safetensors", "keras/model.keras"}) {
    open(dataPath("samples") / file);
    for (std::size_t tensor = 0; tensor < results().size(); ++tensor) {
      selection_.selectTensor(tensor);
      if (results().result(tensor)->profile && results().info(tensor).elements() > 0) {
        EXPECT_EQ(waitForPicture(heat()).area,
                  MatrixView(shownMatrix(results().info(tensor))).whole());
      } else {
        EXPECT_THAT(heat().placeholder(), Says("Kept")) << results().info(tensor).name;
      }
      if (results().isQuantized(tensor)) waitForBlock();
    }
  }
}

TEST_F(Explore, AComparisonShowsWhatTheOtherFileHolds) {
  openPlanted();
  setScheme("q4_k");
  clickCell(kFaulty);
  choose(find("heatMapQuantity"), "Scales");
  const HeatMap direct = waitForPicture(heat());
  waitForBlock();
  const std::vector<float> levels = block().content().groups.at(3).levels;

  const TemporaryFolder folder;
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  exportModel(quantizer, results().model(), document_.recipe(), {folder / "other.safetensors"},
              task);
  document_.setModel(
      compareModels(results().model(), openModel(folder / "other.safetensors"), {}, task));
  settle();
  clickCell(kFaulty);
  const HeatMap& compared = waitForPicture(heat());
  EXPECT_EQ(std::ranges::max(compared.peaks), std::ranges::max(direct.peaks));
  EXPECT_EQ(std::ranges::max(compared.rowErrors), std::ranges::max(direct.rowErrors));
  waitForBlock();
  EXPECT_EQ(block().content().groups.at(3).levels, levels);
  waitUntil([&] { return !find<WorstBlockTable>().blocks().empty(); });
  EXPECT_EQ(showFindings().back().title, "1 outlier column");
}

TEST_F(Explore, ASavedAnalysisKeepsTheMapAndTheFindings) {
  openPlanted();
  const TemporaryFolder folder;
  OutputFile file(folder / "saved.h5", false, {});
  Task task;
  const std::vector<ResultPointer> all = results().results();
  saveAnalysis({*results().model(), *document_.device(), all, *results().totals()},
               document_.recipe(), nullptr, file, folder / "saved.h5", task);
  open(folder / "saved.h5");

  clickCell(kFaulty);
  EXPECT_EQ(selection_.tensor(), kFaulty);
  waitUntil([&] { return label("verdict").contains("kurtosis"); });
  for (const QString& text :
       {heat().placeholder(), block().placeholder(), label("worstBlockMessage")}) {
    EXPECT_THAT(text, Says("holds no weights. Open the model itself"));
  }
  EXPECT_THAT(label("byteMessage"), Says("holds no weights. Open the model itself"));
  EXPECT_EQ(document_.pages().failure(), "");
  EXPECT_EQ(showFindings().at(0).tensor, kFaulty);
}

TEST(MatrixView, ZoomsTheLongSideFirstAndStaysWithin) {
  MatrixView view({50'000, 500});
  view.zoom(10, {250, 49'999}, {500, 500});
  EXPECT_EQ(view.area(), (Area{{45'000, 50'000}, {0, 500}}));
  view.zoom(100, {0, 45'000}, {500, 500});
  EXPECT_EQ(view.area(), (Area{{45'000, 45'050}, {0, 50}}));
  view.moveTo(-5, 1'000);
  EXPECT_EQ(view.area(), (Area{{0, 50}, {450, 500}}));
  view.zoom(1e-18, {}, {500, 500});
  EXPECT_EQ(view.area(), view.whole());
}

}  // namespace
}  // namespace quantscope::test
