// What a user gets who takes the window's word for it.

#include <QComboBox>
#include <QLabel>
#include <QLineEdit>

#include "app/window/export_dialog.h"
#include "app/window/rule_editor.h"
#include "engine/planner/planner.h"
#include "engine/session/open_model.h"
#include "tests/engine/calibration/calibration_files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/wording.h"

namespace quantscope::test {
namespace {

class WindowDefaults : public WindowTest {
 protected:
  WindowDefaults() {
    std::vector<float> importance(64, 1);
    importance[3] = importance[40] = 1000;
    writeFile(imatrix_, asImatrix({{"blk.0.attn_q.weight", importance}}));
    copy(dataPath("cases/token_in_tokenizer_config"), model_);
    open(model_);
  }

  QString text(const QString& label) const { return find<QLabel>(label).text(); }

  /// Opens the dialog, and returns the format that it comes to rest on.
  QString proposedFormat() {
    click(find("export"));
    waitUntil([&] { return find("write").isEnabled() || find("nearest").isVisible(); });
    return find<QComboBox>("format").currentText().section(' ', 0, 0);
  }

  void loadImatrix() {
    click(find("loadImatrix"));
    giveFile(imatrix_);
    settle();
  }

  void usePreset(const QString& name) {
    find<RuleEditor>().usePreset(name);
    settle();
  }

  void plan(const QString& budget) {
    showPage("Budget");
    waitUntil([&] { return find("budgetSlider").isEnabled() && figure("planLoss") != "–"; });
    const Recipe before = document_.recipe();
    type(find("budgetSize"), budget);
    waitUntil([&] { return document_.recipe() != before; });
    settle();
  }

  const TemporaryFolder folder_;
  const std::filesystem::path model_ = folder_ / "model";
  const std::filesystem::path imatrix_ = folder_ / "imatrix.dat";
};

TEST_F(WindowDefaults, OpenAndExportGiveAFileForARuntimeWithTheValuesThatWereShown) {
  EXPECT_THAT(text("runtimes"), testing::Not(Says("Loads in")));
  const QString shown = figure("total/sqnr_db");
  EXPECT_EQ(proposedFormat(), "gguf");
  EXPECT_EQ(text("exportRuntimes"), "Loads in llama.cpp");
  EXPECT_THAT(text("exportFacts"), testing::AllOf(Says("q4_0 ·"), Says("SQNR " + shown)));
  EXPECT_THAT(find<QLineEdit>("path").text(), Says("model-q4_0.gguf"));

  type(find("path"), fromPath(folder_ / "out.gguf"), false);
  waitUntil([&] { return find("write").isEnabled(); });
  click(find("write"));
  waitUntil([&] { return window_.findChild<ExportDialog*>() == nullptr; });
  EXPECT_EQ(openModel(folder_ / "out.gguf")->catalogue().format, "gguf");
}

TEST_F(WindowDefaults, AFormatThatRefusesTheModelMakesWayForTheNext) {
  remove(model_ / "tokenizer.json");
  open(model_);
  EXPECT_EQ(proposedFormat(), "compressed-tensors");
  EXPECT_THAT(text("exportRuntimes"), Says("transformers"));
  EXPECT_THAT(text("exportFacts"), Says("From the model's folder: tokenizer_config.json"));
}

TEST_F(WindowDefaults, TheFormatThatHoldsTheSchemeComesFirst) {
  setScheme("nf4");
  EXPECT_EQ(proposedFormat(), "bitsandbytes");
}

TEST_F(WindowDefaults, ASchemeThatNoRuntimeLoadsChangesOnlyOnRequest) {
  setScheme("kbit3");
  EXPECT_EQ(proposedFormat(), "gguf");
  EXPECT_THAT(text("exportMessage"), Says("gguf cannot hold kbit3"));
  EXPECT_FALSE(find("write").isVisible());
}

TEST_F(WindowDefaults, RuntimesAreNamedOnlyWithTheSizeOfThatExport) {
  for (const auto& [target, name] :
       {std::pair{"gguf", "out.gguf"}, {"compressed-tensors", "folder"}}) {
    document_.setPreparation({target});
    settle();
    waitUntil([&] { return text("runtimes").startsWith("Loads in"); });
    Quantizer quantizer({DeviceChoice::Cpu, 1});
    Task task;
    exportModel(quantizer, openModel(model_), document_.recipe(), {folder_ / name, target}, task);
    std::int64_t written = 0;
    for (const auto& [file, content] : filesUnder(folder_ / name)) written += std::ssize(content);
    EXPECT_THAT(text("runtimes"), Says("takes " + bytesText(written)));
  }
  document_.setDefaultScheme(parseChoice("int8"));
  EXPECT_THAT(text("runtimes"), testing::Not(Says("Loads in")));
}

TEST_F(WindowDefaults, AfterAStopTheExportIsNotSaidToBeMeasured) {
  start(formulaShapes(), true);  // Weights that were read once would not wait again.
  document_.setPreparation({"simulated"});
  waitUntil(
      [&] { return document_.target() && document_.activity() == Document::Activity::Analyzing; });
  EXPECT_EQ(text("runtimes"), "Measuring the export…");
  document_.stop();
  formula_->release();
  settle();
  EXPECT_EQ(text("runtimes"), "Resume to learn the export's size.");
}

TEST_F(WindowDefaults, GgufTakesInt4AsTheSameValues) {
  const QString shown = figure("total/sqnr_db");
  pickItem(find("target"), "gguf");
  settle();
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "q4_0");
  EXPECT_EQ(results().totals()->fallbackTensors, 0);
  EXPECT_EQ(figure("total/sqnr_db"), shown);
}

TEST_F(WindowDefaults, APresetsRulesDoNotOutliveTheNextSchemeButTheUsersDo) {
  usePreset("Q3_K_M");
  ASSERT_GT(document_.recipe().rules.size(), 1);
  const std::size_t own = results().model()->find("model.layers.0.mlp.up_proj.weight").value();
  clickRow(static_cast<int>(own));
  giveScheme("q8_0");
  setScheme("bf16");
  EXPECT_EQ(document_.recipe().rules.size(), 1);
  for (std::size_t tensor = 0; tensor < results().size(); ++tensor) {
    if (results().info(tensor).shape.size() < 2) continue;
    EXPECT_EQ(toString(results().assignment(tensor)->scheme), tensor == own ? "q8_0" : "bf16");
  }
}

TEST_F(WindowDefaults, APresetsRulesDoNotBindThePlanner) {
  usePreset("Q3_K_M");
  plan("5 bits");
  EXPECT_FALSE(find("budgetKeepRules").isVisible());
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  EXPECT_EQ(document_.recipe(),
            Planner(quantizer, results().model(), {}, task).plan({.bits = 5}).recipe);
}

TEST_F(WindowDefaults, ASavedPlanComesBackWithItsTargetAndCalibration) {
  pickItem(find("target"), "gguf");
  settle();
  loadImatrix();
  plan("5 bits");
  const Setting planned = document_.setting();
  const double error = results().totals()->statistics.errorSquares;
  press("Ctrl+Alt+S");
  giveFile(folder_ / "mix.json");
  waitUntil([this] { return window_.windowTitle().contains("mix.json – "); });

  open(model_);
  document_.setRecipe({parseChoice("int4")});
  rename(imatrix_, folder_ / "away.dat");
  press("Ctrl+R");
  giveFile(folder_ / "mix.json");
  waitUntil([this] { return find("banner").isVisible(); });
  EXPECT_THAT(find<Banner>().message(), Says("imatrix.dat, which is not there"));
  EXPECT_EQ(document_.setting(), Setting{{parseChoice("int4")}});

  rename(folder_ / "away.dat", imatrix_);
  press("Ctrl+R");
  giveFile(folder_ / "mix.json");
  waitUntil([&] { return document_.setting() == planned; });
  settle();
  EXPECT_EQ(results().totals()->statistics.errorSquares, error);
  EXPECT_THAT(window_.windowTitle(), Says("mix.json – "));
}

TEST_F(WindowDefaults, ACalibrationThatChangesNoWeightSaysSoAndOffersTheSearch) {
  EXPECT_FALSE(find("idleCalibration").isVisible());
  loadImatrix();
  EXPECT_TRUE(find("idleCalibration").isVisible());
  EXPECT_THAT(text("idleCalibration"), Says("changes no weight under int4"));
  const double idle = results().totals()->weighted.value().relative().value();

  click(find("searchScales"));
  settle();
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "int4:search");
  EXPECT_LT(results().totals()->weighted.value().relative().value(), idle / 2);
  EXPECT_FALSE(find("idleCalibration").isVisible());
}

}  // namespace
}  // namespace quantscope::test
