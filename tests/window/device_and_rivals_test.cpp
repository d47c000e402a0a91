// The Budget tab's other two panels: fitting a device, and beating someone's file.

#include <QComboBox>
#include <QLineEdit>
#include <QTreeWidget>

#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "tests/window/quality_fixture.h"
#include "widgets/budget/budget_plot.h"
#include "widgets/common/wording.h"

namespace quantscope::test {
namespace {

class BudgetPanels : public StandInTest {
 protected:
  /// Its heads hold a block of 32, so a token takes 256 bytes in f16.
  void SetUp() override {
    DecoderFolder decoder = DecoderFolder::llama(2);
    decoder.config["num_attention_heads"] = "2";
    decoder.config["num_key_value_heads"] = "1";
    openDecoder(decoder);
    showPage("Budget");
    waitForCurve();
  }

  void waitForCurve() {
    waitUntil([&] { return find("budgetSlider").isEnabled(); });
    rest();
  }

  void chooseGguf() {
    document_.setPreparation({.target = "gguf"});
    settle();
    waitForCurve();
  }

  void fit(const QString& memory) {
    choose(find("budgetPanels"), "Fit my device");
    type(find("deviceMemory"), memory, false);
    type(find("budgetContext"), "1k", false);
    click(find("fitDevice"));
    rest();
  }

  /// As if the project were opened again.
  void reopenStates() {
    PageStates& states = document_.pageStates();
    const Recipe recipe = document_.recipe();
    const QJsonObject choices = states.choices();
    const QJsonObject measured = states.results();
    states.beginReplacing(choices, measured);
    Task task;
    document_.setModel(prepare(openModel(model()), document_.preparation(), task));
    states.endReplacing();
    waitForCurve();
    EXPECT_EQ(document_.recipe(), recipe);
  }

  /// With searched scales, which the file's types alone do not give back.
  static Recipe rivalRecipe() {
    return {parseChoice("q4_0:search"), {{"*.down_proj.*", parseChoice("q6_k")}}};
  }

  std::filesystem::path writeRival() {
    Quantizer quantizer({DeviceChoice::Cpu, 1});
    Task task;
    const ExportPlan written =
        exportModel(quantizer, openModel(model()), rivalRecipe(), {folder_ / "theirs.gguf"}, task);
    const Statistics& sums = written.results[written.model->find(kMatrix).value()]->statistics;
    rivalError_ = sums.errorSquares / sums.weightSquares;
    rivalBytes_ = written.totals.bytes;
    return folder_ / "theirs.gguf";
  }

  void dropRival() {
    ASSERT_EQ(dropOn(*plot().canvasWidget(), writeRival()), Qt::CopyAction);
    waitUntil([&] { return !plot().rivals().empty() && listedDivergence() > 0; });
    waitForCurve();
  }

  double listedDivergence() const {
    return find<QTreeWidget>("rivals").topLevelItem(0)->text(2).toDouble();
  }

  BudgetPlot& plot() const { return find<BudgetPlot>("budgetPlot"); }
  QString cacheType() const { return find<QComboBox>("budgetKvType").currentText(); }

  double rivalError_ = 0;
  std::int64_t rivalBytes_ = 0;
};

TEST_F(BudgetPanels, OnlyTheRuntimesTypesOfCacheAreOffered) {
  chooseGguf();
  showPage("KV cache");
  for (const char* name : {"budgetKvType", "kvType"}) {
    EXPECT_EQ(find<QComboBox>(name).findText("fp8_e4m3"), -1);
    EXPECT_GT(find<QComboBox>(name).findText("q8_0"), 0);
  }
}

TEST_F(BudgetPanels, ADeviceGetsTheCacheThatLeavesTheBestModel) {
  chooseGguf();
  fit("2 MiB");
  EXPECT_EQ(cacheType(), "f16");
  EXPECT_EQ(label("splitTypes").split('\n').size(), 7);
  EXPECT_THAT(label("splitDamages"), Says("0.0300"));

  fit("270 KiB");
  EXPECT_EQ(cacheType(), "q8_0");
  EXPECT_EQ(figure("planCache"), "136 KiB");
  EXPECT_LT(results().totals()->bytes, (270 - 136) * 1024);
  EXPECT_GT(results().totals()->bitsPerWeight, 6);

  const QString splits = label("splitSums");
  const QString contest = label("contestFigures");
  const std::ptrdiff_t runs = countOf("evaluate");
  reopenStates();
  EXPECT_EQ(cacheType(), "q8_0");
  EXPECT_EQ(find<QLineEdit>("deviceMemory").text(), "270 KiB");
  EXPECT_EQ(find<QLineEdit>("budgetSize").text(), "270 KiB");
  EXPECT_EQ(label("splitSums"), splits);
  EXPECT_EQ(label("contestFigures"), contest);
  EXPECT_FALSE(find("budgetKeepRules").isVisible());
  EXPECT_LE(countOf("evaluate"), runs + 1);
}

TEST_F(BudgetPanels, TooLittleMemoryChangesNothingAndNamesEnough) {
  chooseGguf();
  type(find("budgetSize"), "120 KiB");
  rest();
  const Recipe before = document_.recipe();
  fit("60 KiB");
  EXPECT_THAT(label("deviceVerdict"), Says("The least memory that should be sound is"));
  EXPECT_EQ(document_.recipe(), before);

  click(find("fitLeastSound"));
  rest();
  EXPECT_THAT(label("deviceVerdict"), Says("leaves the best model"));
  EXPECT_LT(measured(), 0.2);

  fit("6,5 GiB");
  EXPECT_THAT(label("deviceVerdict"), Says("comma"));
}

TEST_F(BudgetPanels, ADroppedFileAppearsAtItsSizeAndDivergence) {
  openCalibration();
  dropRival();
  EXPECT_EQ(results().model()->catalogue().path, model());
  EXPECT_EQ(document_.preparation().target, "gguf");
  ASSERT_TRUE(find("rivalPanel").isVisible());
  EXPECT_EQ(plot().rivals().front().cost.bytes, rivalBytes_);
  EXPECT_NEAR(plot().rivals().front().cost.loss / rivalError_, 1, 1e-4);
  EXPECT_EQ(find<QTreeWidget>("rivals").topLevelItem(0)->text(1),
            bytesText(static_cast<std::int64_t>(file_size(folder_ / "theirs.gguf"))));

  click(find("pinRival"));
  click(find("useRival"));
  rest();
  EXPECT_EQ(results().totals()->bytes, rivalBytes_);
  EXPECT_FALSE(find("budgetKeepRules").isVisible());
  EXPECT_GT(measured(), 1.02 * rivalError_);
  EXPECT_NEAR(meter().readings().pinned->quality.divergence / rivalError_, 1, 1e-4)
      << "A is not the file itself";
  EXPECT_THAT(label("rivalVerdict"), Says("more divergence"));

  reopenStates();
  EXPECT_NEAR(plot().rivals().at(0).cost.loss / rivalError_, 1, 1e-4);
  click(find("removeRival"));
  EXPECT_TRUE(plot().rivals().empty());
}

TEST_F(BudgetPanels, BeforeACalibrationAFileStandsAtItsLossAsThePlansDo) {
  dropRival();
  document_.setRecipe(rivalRecipe(), "its recipe", Edit::Single);
  measured();
  rest();
  ASSERT_EQ(plot().rivals().size(), 1) << "a divergence of the setting has no place either";
  const BudgetPlot::Rival& mark = plot().rivals().front();
  EXPECT_FALSE(mark.isMeasured);
  EXPECT_NEAR(mark.cost.loss / plot().current().value().loss, 1, 1e-4);
  EXPECT_GT(std::abs(mark.cost.loss / rivalError_ - 1), 0.1) << "the two must differ to tell";
  EXPECT_NEAR(mark.name.section("KL ", 1).toDouble() / rivalError_, 1, 0.02);
}

TEST_F(BudgetPanels, APinnedFileKeepsItsOwnWeightsWithoutTheTab) {
  const auto shareOfA = [&] {
    rest();
    measured();
    return meter().readings().pinned->quality.divergence / rivalError_;
  };
  window_.start(model());
  waitForCurve();
  dropRival();
  click(find("pinRival"));
  click(find("removeRival"));  // So that the tab cannot be what reads it.
  showPage("Layers");
  openCalibration();
  EXPECT_NEAR(shareOfA(), 1, 1e-4);
  open({});
  open(model());
  EXPECT_NEAR(shareOfA(), 1, 1e-4);

  open({});
  remove(folder_ / "theirs.gguf");
  open(model());
  waitUntil([&] { return !document_.pinnedRecipe(); });
  EXPECT_THAT(find<Banner>().message(), testing::AllOf(Says("unpinned"), Says("theirs.gguf")));
}

TEST_F(BudgetPanels, RemediesDoNotWaitForTheModelToRun) {
  showPage("Layers");
  openCalibration();
  click(find("pin"));
  measured();
  steer("hold");
  setScheme("int3");
  EXPECT_TRUE(showFindings().front().remedy);
  EXPECT_TRUE(meter().isBusy());
  letGo();
}

TEST_F(BudgetPanels, OneButtonPlansAndRefinesAtTheFilesSize) {
  steer("alike");
  openCalibration();
  dropRival();
  click(find("beatRival"));
  runUntil([&] { return results().refinedCount() > 0; });
  rest();
  EXPECT_LE(results().totals()->bytes, rivalBytes_ + 64);
  EXPECT_GT(results().totals()->bytes, rivalBytes_ * 9 / 10);
  EXPECT_LT(measured(), plot().rivals().front().cost.loss / 2);
  EXPECT_THAT(label("rivalVerdict"), Says("less divergence"));
}

TEST_F(BudgetPanels, AFailedCalibrationEndsTheAttempt) {
  dropRival();
  const Recipe before = document_.recipe();
  click(find("beatRival"));
  waitUntil([&] { return find<Banner>().message().contains("no gradients"); });
  EXPECT_TRUE(find("beatRival").isEnabled());
  openCalibration();
  rest();
  EXPECT_EQ(document_.recipe(), before);
}

TEST_F(BudgetPanels, AFileOfAnotherModelIsRefusedByName) {
  choose(find("budgetPanels"), "Beat a file");
  click(find("addRival"));
  giveFile(dataPath("samples/gguf/k_quants.gguf"));
  waitUntil([&] { return label("rivalVerdict").contains("k_quants.gguf"); });
  EXPECT_FALSE(find("beatRival").isEnabled());
  EXPECT_TRUE(plot().rivals().empty());
  EXPECT_EQ(document_.preparation().target, "");
}

TEST_F(BudgetPanels, RemediesAreOnesThatTheTargetHolds) {
  chooseGguf();
  openCalibration();
  const Remedy remedy = showFindings().front().remedy.value();
  EXPECT_EQ(targetNamed("gguf")->refusal(remedy.scheme), "");
  click(find("applyRemedy"));
  settle();
  EXPECT_EQ(results().assignment(results().model()->find(kMatrix).value())->scheme, remedy.scheme);
}

TEST_F(BudgetPanels, AQuantizedFileOpensAsItIs) {
  showPage("Layers");
  const Recipe before = document_.recipe();
  dropOn(window_, writeRival());
  settle();
  EXPECT_EQ(results().totals()->quantizedTensors, 0);
  EXPECT_EQ(results().totals()->bytes, rivalBytes_);
  EXPECT_THAT(find<Banner>().message().toLower(), Says("q6_k (2)"));
  open(model());
  EXPECT_EQ(document_.recipe(), before);
}

}  // namespace
}  // namespace quantscope::test
