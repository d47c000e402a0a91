#include <QAction>
#include <QCheckBox>
#include <QLabel>
#include <QSlider>
#include <algorithm>

#include "app/window/budget_page.h"
#include "app/window/refine_actions.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/budget/budget_plot.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"
#include "widgets/plots/label_placer.h"

namespace quantscope::test {
namespace {

class BudgetTest : public WindowTest {
 protected:
  template <typename T = QWidget>
  T& part(const QString& name) const {
    return child<T>(page_, name);
  }

  QString shown(const QString& name) const { return part<FigureReadout>(name).value(); }

  void showBudget() {
    page_.resize(1110, 390);
    page_.show();
    ASSERT_TRUE(QTest::qWaitForWindowActive(&page_));
    waitUntil([this] { return slider().isEnabled() && shown("planLoss") != "–"; });
  }

  /// Does what changes the recipe, and waits for the table.
  void replan(const std::function<void()>& action) {
    const Recipe before = document_.recipe();
    action();
    waitUntil([&] { return document_.recipe() != before; });
    settle();
  }

  void typeBudget(const QString& text) {
    replan([&] { type(part("budgetSize"), text); });
  }

  QSlider& slider() const { return part<QSlider>("budgetSlider"); }
  QLabel& warning() const { return part<QLabel>("budgetWarning"); }
  std::int64_t bytes() const { return results().totals()->bytes; }

  BudgetPage page_{document_, find<QualityMeter>(), find<QAction>("calibrate"),
                   find<RefineActions>()};
};

TEST_F(BudgetTest, LookingChangesNothingAndTheSliderFillsTheTable) {
  openFormula();
  const Recipe original = document_.recipe();
  showBudget();
  EXPECT_EQ(document_.recipe(), original);
  EXPECT_THAT(part<Plot>("budgetPlot").note(), Says("weight error"));

  replan([&] { QTest::keyClick(&slider(), Qt::Key_Home); });
  const std::int64_t least = bytes();
  const QString smallest = shown("planSize");
  replan([&] {
    QTest::keyClick(&slider(), Qt::Key_End);
    EXPECT_NE(shown("planSize"), smallest) << "the figures waited for the plan";
  });
  EXPECT_GT(bytes(), 3 * least);
  EXPECT_TRUE(part("planGap").isVisible());

  while (document_.history().canUndo()) document_.history().undo();
  EXPECT_EQ(document_.recipe(), original);
  EXPECT_FALSE(part("planGap").isVisible());
}

TEST_F(BudgetTest, ATypedBudgetHoldsAndABadOneChangesNothing) {
  openFormula();
  showBudget();
  typeBudget(" 5 Bits");
  EXPECT_LE(results().totals()->bitsPerWeight, 5);
  EXPECT_GT(results().totals()->bitsPerWeight, 4.7);

  const Recipe planned = document_.recipe();
  type(part("budgetSize"), "1,5 MiB");
  EXPECT_THAT(warning().text(), Says("comma"));
  EXPECT_EQ(document_.recipe(), planned);

  typeBudget("1 kib");
  EXPECT_THAT(warning().text(), Says("the smallest possible is"));
  EXPECT_EQ(slider().value(), 0);
  typeBudget("200 kB");
  EXPECT_FALSE(warning().isVisible());
  EXPECT_LE(bytes(), 200'000);
}

TEST_F(BudgetTest, TheSmallestTypesOfAGgufCanBeLeftOut) {
  open(dataPath("samples/gguf/k_quants.gguf"));
  document_.setPreparation({.target = "gguf"}, "target");
  settle();
  showBudget();
  EXPECT_TRUE(part<QCheckBox>("budgetSmallTypes").isChecked());
  replan([&] { QTest::keyClick(&slider(), Qt::Key_Home); });
  const std::int64_t least = bytes();

  click(part("budgetSmallTypes"));
  waitUntil([this] { return slider().isEnabled(); });
  typeBudget("1 kB");
  EXPECT_GT(bytes(), least);
}

TEST_F(BudgetTest, ATypedSizeGivesThePlanOfTheCommandLine) {
  openFormula();
  showBudget();
  typeBudget("200 kB");
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  const ModelPointer same = withContext(std::make_shared<FormulaModel>(formulaShapes()));
  const Planner planner(quantizer, same, {}, task);
  const Budget budget{.bytes = 200'000};
  const CheckedPlan checked = planner.planChecked(quantizer, budget, task);
  ASSERT_NE(checked.plan.recipe, planner.plan(budget).recipe);
  EXPECT_EQ(document_.recipe(), checked.plan.recipe);
  EXPECT_EQ(shown("planSize"), bytesText(checked.exported.fileBytes));
}

TEST_F(BudgetTest, ATargetOfDecodedValuesTakesBitsButNoSize) {
  openFormula();
  document_.setPreparation({.target = "simulated"});
  settle();
  showBudget();
  const Recipe before = document_.recipe();
  type(part("budgetSize"), "200 kB");
  EXPECT_THAT(warning().text(), Says("stores decoded values"));
  waitUntil([this] { return isQuiet(document_); });
  EXPECT_EQ(document_.recipe(), before);
  typeBudget("6 bits");
  EXPECT_FALSE(warning().isVisible());
}

TEST_F(BudgetTest, ASchemeChosenElsewhereClearsThePlan) {
  openFormula();
  showBudget();
  typeBudget("3 bits");
  const QString planned = shown("planSize");
  type(find("schemeText"), "int7:b16");
  EXPECT_EQ(shown("planSize"), "–");
  EXPECT_FALSE(part("planGap").isVisible() || part("planSchemes").isVisible());
  EXPECT_FALSE(part<BudgetPlot>("budgetPlot").current());

  waitUntil([&] { return results().isComplete() && shown("planSize") != "–"; });
  EXPECT_NE(shown("planSize"), planned);
  EXPECT_EQ(part<BudgetPlot>("budgetPlot").current().value().bytes, bytes());
  EXPECT_EQ(document_.recipe().defaultScheme, parseChoice("int7:b16"))
      << "the old budget came back";
}

TEST_F(BudgetTest, AnotherModelClearsTheCurveUntilItIsMeasured) {
  openFormula();
  showBudget();
  typeBudget("3 bits");
  start({{"other.weight", {64, 256}}}, true);
  EXPECT_FALSE(slider().isEnabled());
  EXPECT_EQ(shown("planSize"), "–");
  EXPECT_THAT(part<Plot>("budgetPlot").placeholder(), Says("Measuring"));
}

TEST_F(BudgetTest, AnEstimateComesFirstAndItsPlanSharpens) {
  start({{"layers.1.weight", {4096, 512}}, {"layers.2.weight", {64, 256}}});
  settle();
  const auto& plot = part<BudgetPlot>("budgetPlot");
  page_.show();
  waitUntil([&] { return slider().isEnabled(); });
  ASSERT_THAT(plot.note(), Says("estimate"));
  EXPECT_EQ(plot.legend().at(0).text, "Estimate");
  const int steps = document_.history().count();
  QTest::keyClick(&slider(), Qt::Key_End);

  waitUntil([&] { return plot.legend().at(0).text == "Planned" && isQuiet(document_); });
  EXPECT_GT(results().totals()->bitsPerWeight, 8);
  EXPECT_EQ(document_.history().count(), steps + 1);
}

TEST_F(BudgetTest, ThePinnedSettingStaysInThePlot) {
  openFormula();
  showBudget();
  const auto& plot = part<BudgetPlot>("budgetPlot");
  const Cost first = plot.current().value();
  click(find("pin"));
  typeBudget("7 bits");
  waitUntil([&] { return plot.pinned().has_value(); });
  EXPECT_EQ(plot.pinned()->bytes, first.bytes);
  EXPECT_EQ(plot.pinned()->loss, first.loss);
  EXPECT_LT(plot.current().value().loss, first.loss);
  EXPECT_THAT(plot.legend(), testing::Contains(LegendEntry{kPinnedName, Mark::Frame}));
  click(find("pin"));
  EXPECT_FALSE(plot.pinned());
}

TEST(LabelPlacer, KeepsTheNamesOfACrowdApart) {
  const QRectF bounds(0, 0, 400, 300);
  LabelPlacer placer(bounds);
  std::vector<QPointF> marks;
  std::vector<QRectF> taken;
  for (int at = 0; at < 6; ++at) {
    marks.emplace_back(200 + 4 * (at % 3), 150 + 3 * at);
    taken.emplace_back(marks.back() - QPointF(5, 5), QSizeF(10, 10));
    placer.keepClear(marks.back(), 5);
  }
  for (const QPointF mark : marks) {
    const QRectF box = placer.place(mark, {50, 12}).value().box;
    EXPECT_TRUE(bounds.contains(box));
    for (const QRectF& other : taken) EXPECT_FALSE(box.intersects(other));
    taken.push_back(box);
  }
  EXPECT_FALSE(placer.place(marks.front(), {500, 12}));
}

TEST_F(BudgetTest, AClickOnASchemeGivesAPlanOfNoGreaterSize) {
  openFormula();
  showBudget();
  auto& plot = part<BudgetPlot>("budgetPlot");
  plot.repaint();  // It lays itself out when it is drawn.
  const auto mark = std::ranges::find(plot.baselines(), "q6_k", &Baseline::name);
  ASSERT_NE(mark, plot.baselines().end());
  replan([&] {
    QTest::mouseClick(plot.canvasWidget(), Qt::LeftButton, {}, plot.pointOf(mark->cost).toPoint());
  });
  EXPECT_LE(bytes(), mark->cost.bytes);
  EXPECT_GT(bytes(), mark->cost.bytes * 9 / 10);
}

TEST_F(BudgetTest, OwnRulesStayUntilTheyAreLetGo) {
  openFormula();
  document_.setRecipe({parseChoice("int4"), {{"layers.1.*", parseChoice("nf3")}}});
  showBudget();
  for (const char* budget : {"4 bits", "7 bits"}) {
    typeBudget(budget);
    EXPECT_EQ(results().assignment(kLayer1)->scheme, parseChoice("nf3"));
    EXPECT_EQ(part<QCheckBox>("budgetKeepRules").text(), "Keep my rule");
  }
  replan([&] { click(part("budgetKeepRules")); });
  EXPECT_NE(results().assignment(kLayer1)->scheme, parseChoice("nf3"));
  EXPECT_FALSE(part("budgetKeepRules").isVisible());
}

TEST_F(BudgetTest, ALongerContextLeavesLessForTheWeights) {
  openFormula();
  showBudget();
  EXPECT_FALSE(part("budgetContext").isEnabled());

  const TemporaryFolder folder;
  Task task;
  decodeModel(*withContext(std::make_shared<FormulaModel>(formulaShapes())), DataType::F32,
              {folder / "model.safetensors"}, task);
  writeFile(folder / "config.json",
            R"({"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 32})");
  open(folder.path());
  showBudget();
  choose(part("budgetPanels"), "Fit my device");
  typeBudget("250 KiB");
  EXPECT_GT(bytes(), 186 * 1024);
  replan([&] { type(part("budgetContext"), "256"); });
  EXPECT_EQ(shown("planCache"), "64.0 KiB");
  EXPECT_LE(bytes(), 186 * 1024);
}

}  // namespace
}  // namespace quantscope::test
