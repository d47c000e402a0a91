#include <QAbstractButton>
#include <QAbstractItemModelTester>
#include <QClipboard>
#include <QLabel>
#include <QTableView>
#include <QTextDocument>

#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"
#include "widgets/inspector/inspector.h"
#include "widgets/layers/group_model.h"
#include "widgets/layers/layer_model.h"
#include "widgets/plots/sqnr_plot.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;

class Layers : public WindowTest {
 protected:
  LayerModel& model() const { return dynamic_cast<LayerModel&>(*table().model()); }

  std::vector<std::size_t> order() const {
    std::vector<std::size_t> tensors(model().rowCount());
    for (int row = 0; row < model().rowCount(); ++row) tensors[row] = model().tensorAt(row);
    return tensors;
  }

  QString toolTip(int row) const {
    QTextDocument shown;
    shown.setHtml(model().index(row, 0).data(Qt::ToolTipRole).toString());
    return shown.toPlainText();
  }
};

TEST_F(Layers, AShorterTableKeepsTheSelectedRowInSightIfItWas) {
  open({});
  const auto showTab = [&](const char* page) {
    find<Inspector>().showTab(Inspector::kPlots);
    showPage(page);
    QTest::qWait(20);  // For the layout.
    return table().viewport()->rect().contains(table().visualRect(table().currentIndex()));
  };
  showTab("Layers");
  const int tall = table().height();
  QTest::keyClick(&table(), Qt::Key_End);
  EXPECT_TRUE(showTab("Sweep"));
  EXPECT_LT(table().height(), tall);

  showTab("Layers");
  showTab("Rules");
  document_.selection().selectTensor(0);
  document_.selection().selectTensor(50);
  EXPECT_TRUE(showTab("Sweep"));

  table().scrollToTop();
  showTab("Layers");
  EXPECT_EQ(table().rowAt(0), 0);
}

TEST_F(Layers, ShowAndFindTheLabelsOfKeras) {
  open(dataPath("samples/keras/model.keras"));
  model().setFilter("GRU bias", false);
  ASSERT_EQ(model().rowCount(), 1);
  EXPECT_EQ(cell(0, columnOf("name")), "layers/gru/cell/vars/2 · GRU bias of gru_2");
}

TEST_F(Layers, HideAGraphsConstantsUntilAFilterAsksForThem) {
  open(dataPath("variants/onnx/nested.onnx"));
  const int shown = model().rowCount();
  model().setFilter("*", false);
  EXPECT_GT(shown, 0);
  EXPECT_GT(model().rowCount(), shown);
}

TEST_F(Layers, ShowEachTensorAndTheWholeModel) {
  openFormula();
  EXPECT_EQ(cell(kLayer1, columnOf("name")), "layers.1.weight");
  EXPECT_EQ(cell(kLayer1, columnOf("shape")), "64 × 256");
  EXPECT_EQ(cell(kLayer1, columnOf("bits")), "4.50");
  EXPECT_EQ(cell(kLayer1, columnOf("size")), "9.00 KiB");
  const double sqnr = *statistics(kLayer1).sqnrDb();
  EXPECT_EQ(cell(kLayer1, columnOf("sqnr_db")), QString::asprintf("%.2f dB", sqnr));
  EXPECT_DOUBLE_EQ(model().index(kLayer1, columnOf("sqnr_db")).data(LayerModel::BarRole).toDouble(),
                   sqnr / 50);
  EXPECT_NEAR(cell(kLayer1, columnOf("max_abs_error")).toDouble(), statistics(kLayer1).maxError,
              1e-4);
  EXPECT_EQ(cell(kBias, columnOf("sqnr_db")),
            "kept: " + toQString(results().assignment(kBias)->reason));

  const Totals& totals = *results().totals();
  EXPECT_EQ(figure("totalSize"), "1.08 MiB → " + bytesText(totals.bytes));
  EXPECT_NEAR(figure("totalBits").toDouble(), totals.bitsPerWeight, 0.005);
  EXPECT_EQ(figure("total/sqnr_db"), QString::asprintf("%.2f dB", *totals.statistics.sqnrDb()));
  EXPECT_EQ(figure("totalTensors"), "4");
}

TEST_F(Layers, EveryViewHasEachOfItsMetrics) {
  open(dataPath("saved/version1_predicted.h5"));
  clickRow(1);
  const TensorResult& result = *results().result(1);
  const auto textOf = [](const Metric* metric, const Measurements& measured) {
    return toQString(metric->format(metric->of(measured)));
  };
  for (const Metric* metric : metricsIn(Metric::kTables)) {
    EXPECT_TRUE(model().applies(columnOf(metric->key))) << metric->key;
    const std::optional<double> share = metric->shareOf(result, *results().totals());
    EXPECT_EQ(cell(1, columnOf(metric->key)),
              share ? toQString(formatShare(*share)) : textOf(metric, result));
  }
  for (const Metric* metric : metricsIn(Metric::kInspector)) {
    EXPECT_EQ(figure(toQString(metric->key)), textOf(metric, result));
  }
  const GroupModel groups(results());
  for (const Metric* metric : metricsIn(Metric::kHeadline)) {
    EXPECT_EQ(figure(toQString("total/" + metric->key)), textOf(metric, *results().totals()));
    const auto& columns = GroupModel::columns();
    const auto column = std::ranges::find(columns, metric, &GroupModel::Column::metric);
    EXPECT_EQ(groups.indexOf(1)
                  .siblingAtColumn(static_cast<int>(column - columns.begin()))
                  .data()
                  .toString(),
              textOf(metric, result));
  }
  EXPECT_TRUE(find("total/sqnr_db").isVisible() && find("total/predicted_kl").isVisible());
  EXPECT_FALSE(find("total/weighted_error").isVisible() || find("total/output_error").isVisible());
}

TEST_F(Layers, SortByAnyColumnAndKeepTheSelection) {
  const QAbstractItemModelTester tester(&model(),
                                        QAbstractItemModelTester::FailureReportingMode::Fatal);
  openFormula();
  clickRow(kLayer2);
  clickHeader(columnOf("sqnr_db"));
  EXPECT_THAT(order(), ElementsAre(kRagged, kLayer10, kLayer2, kLayer1, kBias));
  clickHeader(columnOf("sqnr_db"));
  EXPECT_THAT(order(), ElementsAre(kLayer1, kLayer2, kLayer10, kRagged, kBias));
  EXPECT_EQ(table().currentIndex().row(), 1);
  clickHeader(columnOf("size"));
  EXPECT_THAT(order(), ElementsAre(kBias, kRagged, kLayer10, kLayer1, kLayer2));
  clickHeader(columnOf("name"));
  EXPECT_THAT(order(), ElementsAre(kBias, kLayer1, kLayer2, kLayer10, kRagged));
  EXPECT_EQ(document_.selection().tensor(), kLayer2);

  open(dataPath("samples/awkward/no_tensors.safetensors"));
  EXPECT_THAT(order(), ElementsAre());
}

TEST_F(Layers, StayStillWhileResultsArrive) {
  openFormula();
  // With all tensors quantized, the bias no longer has the most bits.
  setScheme("int4:b8:scale=f32");
  clickHeader(columnOf("bits"));
  EXPECT_EQ(order().back(), kBias);
  QObject scope;
  QObject::connect(&results(), &ResultStore::changed, &scope,
                   [&] { EXPECT_EQ(order().back() == kBias, !results().isComplete()); });
  click(find("all"));
  settle();
}

TEST_F(Layers, FilterByWordsAndWildcards) {
  const QAbstractItemModelTester tester(&model(),
                                        QAbstractItemModelTester::FailureReportingMode::Fatal);
  openFormula();
  clickRow(kLayer2);
  press("Ctrl+F");
  ASSERT_TRUE(find("filter").hasFocus());
  type(find("filter"), "WEIGHT lay*.1", false);
  EXPECT_THAT(order(), ElementsAre(kLayer1, kLayer10));
  EXPECT_EQ(find<QLabel>("layerCount").text(), "2 of 5 tensors");
  type(find("filter"), "(", false);
  EXPECT_THAT(order(), ElementsAre());

  type(find("filter"), "", false);
  click(find("hideKept"));
  EXPECT_THAT(order(), ElementsAre(kLayer1, kLayer2, kLayer10, kRagged));
  EXPECT_TRUE(table().selectionModel()->isRowSelected(1));
  click(find("all"));
  settle();
  EXPECT_EQ(model().rowCount(), 5);
}

TEST_F(Layers, NamesStayPlainTextInToolTips) {
  openFormula();
  EXPECT_THAT(toolTip(kRagged), Says("ragged <b>.weight"));
}

TEST_F(Layers, CopyAsTextThatIsNoFormula) {
  start({{"=1+1\n", {32, 32}}, {"a", {32, 32}}, {"b", {32, 32}}});
  settle();
  clickRow(0);
  clickRow(2, Qt::ControlModifier);
  press("Ctrl+C");
  EXPECT_THAT(QApplication::clipboard()->text().split('\n'),
              ElementsAre("Tensor\tShape\tScheme\tBits\tSize\tSQNR\tMax error",
                          Says("'=1+1\\n\t32 × 32\tint4\t4.50\t576 B\t"), Says("b\t32 × 32"), ""));
}

TEST_F(Layers, CopyHidesNoFormulaBehindSpacesTabsOrSemicolons) {
  start({{" =1+1", {32, 32}}, {"a\t=2", {32, 32}}, {"b;=3", {32, 32}}});
  settle();
  clickRow(0);
  clickRow(2, Qt::ShiftModifier);
  press("Ctrl+C");
  EXPECT_THAT(
      QApplication::clipboard()->text().split('\n'),
      ElementsAre(Says("Tensor"), Says("' =1+1\t32"), Says("a\\x09=2\t32"), Says("b;'=3\t32"), ""));
}

TEST_F(Layers, ShowTheDifferenceToThePinnedSetting) {
  openFormula();
  EXPECT_TRUE(table().isColumnHidden(columnOf("Δsqnr_db")));
  const double first = *statistics(kLayer1).sqnrDb();
  click(find("pin"));
  EXPECT_FALSE(table().isColumnHidden(columnOf("Δsqnr_db")));
  EXPECT_EQ(cell(kLayer1, columnOf("Δsqnr_db")), "=");

  setScheme("int6");
  EXPECT_EQ(cell(kLayer1, columnOf("Δsize")), "+4.00 KiB");
  EXPECT_EQ(cell(kLayer1, columnOf("Δsqnr_db")),
            QString::asprintf("+%.2f dB", *statistics(kLayer1).sqnrDb() - first));
  EXPECT_EQ(cell(kBias, columnOf("Δsqnr_db")), "");
  EXPECT_THAT(toolTip(kLayer1), Says("A: int4, 9.00 KiB"));
  EXPECT_THAT(find<FigureReadout>("total/sqnr_db").detail(), Says(" vs A"));
  EXPECT_EQ(find<QAbstractButton>("pin").text(), "Unpin A: int4");

  clickHeader(columnOf("Δsize"));
  EXPECT_THAT(order(), ElementsAre(kRagged, kLayer10, kLayer1, kLayer2, kBias));
  press("Ctrl+P");
  EXPECT_TRUE(table().isColumnHidden(columnOf("Δsize")));
  EXPECT_THAT(order(), ElementsAre(kBias, kLayer1, kLayer2, kLayer10, kRagged));
}

TEST_F(Layers, APinOfUnfinishedWorkIsFinishedAndGoesWithItsModel) {
  start(formulaShapes(), true);
  click(find("pin"));
  type(find("schemeText"), "int2");
  formula_->release();
  settle();
  waitUntil([this] { return document_.pinned().isComplete(); });
  EXPECT_EQ(toString(document_.pinned().assignment(kLayer1)->scheme), "int4");
  EXPECT_EQ(cell(kLayer1, columnOf("Δsize")), "−4.00 KiB");

  openFormula();
  EXPECT_FALSE(document_.pinned().model());
  EXPECT_FALSE(find<QAbstractButton>("pin").isChecked());
}

TEST_F(Layers, WarningsAreFlagged) {
  open(dataPath("samples/awkward/non_finite.safetensors"));
  const int flagged = static_cast<int>(*results().model()->find("half"));
  const int healthy = static_cast<int>(*results().model()->find("healthy"));
  EXPECT_TRUE(model().index(flagged, 0).data(Qt::DecorationRole).isValid());
  EXPECT_FALSE(model().index(healthy, 0).data(Qt::DecorationRole).isValid());
  EXPECT_THAT(toolTip(flagged), Says("Warning: 3 "));
  EXPECT_THAT(find<FigureReadout>("totalTensors").detail(), Says("flagged"));
  clickRow(flagged);
  EXPECT_THAT(find<QLabel>("warnings").text(), Says("NaN"));
}

TEST_F(Layers, ThePlotAndTheKeyboardSelect) {
  openFormula();
  const auto& plot = find<SqnrPlot>();
  EXPECT_FALSE(plot.pointOf(kBias));
  QTest::mouseClick(plot.canvasWidget(), Qt::LeftButton, {},
                    plot.pointOf(kLayer10)->toPoint() + QPoint(3, -3));
  EXPECT_EQ(find<QLabel>("subject").text(), "layers.10.weight");
  EXPECT_TRUE(table().selectionModel()->isRowSelected(kLayer10));
  QTest::keyClick(&table(), Qt::Key_Up);
  EXPECT_EQ(find<QLabel>("subject").text(), "layers.2.weight");
}

TEST_F(Layers, HoldAHundredThousandRows) {
  FormulaModel::Shapes shapes;
  for (int expert = 0; expert < 100'000; ++expert) {
    shapes.push_back({"experts." + std::to_string(expert) + ".weight", {2, 8}});
  }
  openFormula();
  click(find("all"));
  start(shapes);
  settle();
  QTest::keyClick(&table(), Qt::Key_End, Qt::ControlModifier);
  EXPECT_EQ(document_.selection().tensor(), 99'999);
  clickHeader(columnOf("sqnr_db"));
  EXPECT_LE(*statistics(model().tensorAt(0)).sqnrDb(),
            *statistics(model().tensorAt(99'999)).sqnrDb());
  type(find("filter"), "9999.", false);
  EXPECT_EQ(model().rowCount(), 10);
}

}  // namespace
}  // namespace quantscope::test
