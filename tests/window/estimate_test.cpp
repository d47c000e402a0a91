#include <QTableView>
#include <thread>

#include "tests/window/window_fixture.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"
#include "widgets/plots/sqnr_plot.h"

namespace quantscope::test {
namespace {

class Estimate : public WindowTest {
 protected:
  /// The model grows with the cores, so that a lattice takes long enough on any machine.
  Estimate() {
    const std::int64_t rows = 384 * std::int64_t{std::thread::hardware_concurrency()};
    start({{"a.weight", {rows, 1024}}, {"b.weight", {rows, 1024}}, {"c.weight", {rows, 1024}}});
    settle();
  }

  /// Changes to a slow scheme, and calls `look` when its estimate is shown.
  void whileEstimated(const std::function<void()>& look) {
    int estimates = 0;
    const QObject context;
    QObject::connect(&results(), &ResultStore::changed, &context, [&] {
      if (results().isEstimated() && estimates++ == 0) look();
    });
    setScheme("iq2_xxs");
    EXPECT_GT(estimates, 0);
  }

  QStringList names() const { return {cell(0, 0), cell(1, 0), cell(2, 0)}; }

  const int sqnr_ = columnOf("sqnr_db");
  const int maxError_ = columnOf("max_abs_error");
};

TEST_F(Estimate, IsMarkedUntilTheExactFiguresReplaceIt) {
  clickHeader(sqnr_);
  const QStringList order = names();
  const ResultPointer before = results().result(1);
  QString size;
  double estimated = 0;
  whileEstimated([&] {
    EXPECT_TRUE(cell(1, sqnr_).startsWith("≈"));
    EXPECT_FALSE(table().model()->index(1, sqnr_).data(LayerModel::StaleRole).toBool());
    EXPECT_EQ(cell(1, maxError_), "");
    EXPECT_EQ(names(), order);
    const auto& total = find<FigureReadout>("total/sqnr_db");
    EXPECT_TRUE(total.value().startsWith("≈"));
    EXPECT_EQ(total.detail(), "estimate");
    EXPECT_FALSE(total.isStale());
    size = figure("totalSize") + figure("totalBits");
    estimated = *results().totalFigures()->statistics.sqnrDb();

    // This is what is saved, shared and exported.
    EXPECT_FALSE(results().isComplete());
    EXPECT_EQ(results().result(1), before);
  });

  ASSERT_TRUE(results().isComplete());
  EXPECT_EQ(figure("total/sqnr_db"), sqnrText(results().totals()->statistics));
  EXPECT_NEAR(estimated, *results().totals()->statistics.sqnrDb(), 0.1);
  EXPECT_EQ(size, figure("totalSize") + figure("totalBits"));
  EXPECT_FALSE(cell(1, sqnr_).startsWith("≈"));
  EXPECT_NE(cell(1, maxError_), "");
}

TEST_F(Estimate, ShortensThePlotsLegendBesideA) {
  document_.pin();
  settle();
  whileEstimated([&] {
    QStringList key;
    for (const LegendEntry& entry : find<SqnrPlot>().legend()) key << entry.text;
    EXPECT_EQ(key, (QStringList{"A", "B", "Estimate", "Overall"}));
  });
}

TEST_F(Estimate, IsNeitherPinnedNorMadeAgain) {
  whileEstimated([&] { document_.pin(); });
  waitUntil([&] { return document_.pinned().isComplete(); });
  EXPECT_EQ(document_.pinned().totals()->sampledTensors, 0U);
  EXPECT_EQ(document_.pinned().totals()->statistics.errors, results().totals()->statistics.errors);

  const QObject context;
  QObject::connect(&results(), &ResultStore::estimated, &context, [] { ADD_FAILURE(); });
  setScheme("int3");
  setScheme("iq2_xxs");
  EXPECT_TRUE(results().isComplete());
}

}  // namespace
}  // namespace quantscope::test
