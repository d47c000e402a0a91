#include <QApplication>
#include <QComboBox>
#include <algorithm>

#include "app/window/sweep_page.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/heat_table.h"
#include "widgets/common/wording.h"
#include "widgets/sweep/sweep_plot.h"

namespace quantscope::test {
namespace {

class Sweeping : public WindowTest {
 protected:
  void showSweep() {
    page_.resize(1110, 390);
    page_.show();
    page_.activateWindow();
    ASSERT_TRUE(QTest::qWaitForWindowActive(&page_));
  }

  void finish() {
    settle();
    waitUntil([this] { return !page_.isBusy(); });
  }

  void openSmall() {
    start({{"bias", {64}}, {"layers.1.weight", {8, 256}}, {"layers.2 [x].weight", {16, 256}}});
    settle();
    document_.selection().selectTensor(2);
    showSweep();
    finish();
  }

  HeatTable& grid() const { return child<HeatTable>(page_, "sweepGrid"); }

  void clickCell(int row, int column) {
    const QRect cell = grid().visualRect(grid().model()->index(row, column));
    QTest::mouseClick(grid().viewport(), Qt::LeftButton, {}, cell.center());
    finish();
  }

  static QString cellText(const Statistics& statistics, std::int64_t bytes) {
    return QString("%1 dB %2").arg(*statistics.sqnrDb(), 0, 'f', 1).arg(bytesText(bytes));
  }

  QualityMeter meter_{document_, nullptr};
  SweepPage page_{document_, meter_};
};

TEST_F(Sweeping, AClickGivesTheLayerWhatItsCellPromised) {
  openSmall();
  const Recipe before = document_.recipe();
  const QString promised = textAt(grid(), 1, 2);
  clickCell(1, 2);
  EXPECT_EQ(toString(results().assignment(2)->scheme), "int3:b64");
  EXPECT_EQ(results().assignment(1)->scheme, before.defaultScheme);
  EXPECT_EQ(promised, cellText(statistics(2), results().assignment(2)->bytes));

  QTest::keyClick(&grid(), Qt::Key_Down);
  QTest::keyClick(&grid(), Qt::Key_Right);
  QTest::keyClick(&grid(), Qt::Key_Return);
  finish();
  EXPECT_EQ(toString(results().assignment(2)->scheme), "int4:b128");
  EXPECT_EQ(document_.recipe().rules.size(), 1U);

  document_.history().undo();
  document_.history().undo();
  EXPECT_EQ(document_.recipe(), before);
}

TEST_F(Sweeping, TheModelsCellsAreItsTotals) {
  openSmall();
  choose(child(page_, "sweepScope"), "Model");
  pickItem(child(page_, "sweepFamily"), "k-bit");
  finish();
  const QString promised = textAt(grid(), 3, 1);
  clickCell(3, 1);
  EXPECT_EQ(document_.recipe(), Recipe{parseScheme("kbit5:b64")});
  EXPECT_EQ(promised, cellText(results().totals()->statistics, results().totals()->bytes));
}

TEST_F(Sweeping, ThePlotHasAllFamiliesAndAdoptsByMouseAndKeyboard) {
  openSmall();
  auto& plot = child<SweepPlot>(page_);
  const auto dotOf = [&](const char* text) {
    const auto dot = std::ranges::find(plot.dots(), parseScheme(text), &SweepPlot::Dot::scheme);
    if (dot == plot.dots().end()) throw std::out_of_range(text);
    return dot;
  };
  EXPECT_EQ(dotOf("nf4")->bits, 4.5);
  choose(child(page_, "sweepMeasure"), "Gap");
  QApplication::processEvents();
  EXPECT_NEAR(plot.toCoordinates(plot.pointOf(*dotOf("nf4"))).y(), dotOf("nf4")->sqnrDb - 27.0927,
              1e-3);

  QTest::mouseClick(plot.canvasWidget(), Qt::LeftButton, {},
                    plot.pointOf(*dotOf("q2_k")).toPoint());
  finish();
  EXPECT_EQ(toString(results().assignment(2)->scheme), "q2_k");
  EXPECT_EQ(child<QComboBox>(page_, "sweepFamily").currentText(), "ggml");

  const Scheme next = dotOf("q2_k")[1].scheme;
  plot.setFocus();
  QTest::keyClick(&plot, Qt::Key_Right);
  QTest::keyClick(&plot, Qt::Key_Return);
  finish();
  EXPECT_EQ(results().assignment(2)->scheme, next);
}

TEST_F(Sweeping, ThePinnedSettingStaysInThePlot) {
  openSmall();
  const auto& plot = child<SweepPlot>(page_);
  const double layer = *statistics(2).sqnrDb();
  const double model = *results().totals()->statistics.sqnrDb();
  click(find("pin"));
  clickCell(1, 2);
  EXPECT_EQ(plot.pinned().value().bits, 4.5);
  EXPECT_DOUBLE_EQ(plot.pinned().value().sqnrDb, layer);
  EXPECT_THAT(plot.legend(), testing::Contains(LegendEntry{kPinnedName, Mark::Frame}));
  choose(child(page_, "sweepScope"), "Model");
  EXPECT_NEAR(plot.pinned().value().sqnrDb, model, 1e-9);
  click(find("pin"));
  EXPECT_FALSE(plot.pinned());
}

TEST_F(Sweeping, OffersOnlyWhatTheTargetAccepts) {
  open(dataPath("axes/plain.keras"));
  showSweep();
  document_.setPreparation({.target = "uniq"});
  finish();
  document_.selection().selectTensor(results().model()->find("layers/dense/vars/0"));
  finish();
  EXPECT_EQ(child<QComboBox>(page_, "sweepFamily").count(), 1);
  const auto& dots = child<SweepPlot>(page_).dots();
  EXPECT_FALSE(dots.empty());
  for (const auto& dot : dots) EXPECT_EQ(dot.scheme.type->family, "Uni-Quant");

  // This target gives all tensors one scheme, biases too.
  clickCell(1, 0);
  EXPECT_EQ(document_.recipe(), Recipe{parseScheme("uniquant8:b16")});
  choose(child(page_, "sweepScope"), "Model");
  finish();
  EXPECT_EQ(textAt(grid(), 1, 0).remove('*'),
            cellText(results().totals()->statistics, results().totals()->bytes));
}

TEST_F(Sweeping, ShowsTheSweepOfASavedAnalysisAndAdoptsNothing) {
  open(dataPath("saved/version1.h5"));
  showSweep();
  EXPECT_FALSE(page_.isBusy());
  const QString saved = cellText(statistics(0), results().assignment(0)->bytes);
  EXPECT_EQ(textAt(grid(), 2, 0), "q4_0: " + saved);
  EXPECT_FALSE(child<SweepPlot>(page_).dots().empty());
  const Recipe before = document_.recipe();
  clickCell(2, 1);
  EXPECT_EQ(document_.recipe(), before);
}

TEST_F(Sweeping, StopsAndResumes) {
  start({{"layers.1.weight", {8, 256}}}, true);
  showSweep();
  auto& stop = child(page_, "stop");
  waitUntil([&] { return stop.isVisible(); });
  click(stop);
  formula_->release();
  finish();
  EXPECT_EQ(textAt(grid(), 0, 0), "…");
  click(child(page_, "resume"));
  finish();
  EXPECT_THAT(textAt(grid(), 0, 0), Says(" dB "));
  EXPECT_FALSE(stop.isVisible());
}

}  // namespace
}  // namespace quantscope::test
