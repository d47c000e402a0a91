#include <QAbstractButton>
#include <QAbstractItemView>
#include <QAction>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QTableView>
#include <cmath>

#include "app/window/export_dialog.h"
#include "app/window/rule_editor.h"
#include "engine/session/open_model.h"
#include "engine/targets/gguf/presets.h"
#include "tests/engine/calibration/calibration_files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"
#include "widgets/settings/scheme_editor.h"
#include "widgets/settings/target_control.h"

namespace quantscope::test {
namespace {

class Preparing : public WindowTest {
 protected:
  /// Through the open list, as the arrow keys alone would choose each target on the way.
  void pick(const QString& name, const QString& text) {
    auto& box = find<QComboBox>(name);
    box.showPopup();
    box.view()->setCurrentIndex(box.model()->index(box.findText(text, Qt::MatchStartsWith), 0));
    QTest::keyClick(box.view(), Qt::Key_Return);
    settle();
  }

  void load(const QString& what, const std::string& bytes) {
    writeFile(folder_ / what.toStdString(), bytes);
    click(find("load" + what));
    giveFile(folder_ / what.toStdString());
    settle();
  }

  void openGpt2() {
    const std::map<std::string, Shape> shapes{{"h.0.attn.bias", {1, 1, 8, 8}},
                                              {"h.0.attn.c_attn.weight", {64, 192}},
                                              {"wte.weight", {40, 64}}};
    std::vector<MemoryTensor> tensors;
    tensors.reserve(shapes.size());
    for (const auto& [name, shape] : shapes)
      tensors.push_back(floats(name, shape, normalFloats(shape, 1)));
    writeFile(folder_ / "model.safetensors", asSafetensors(tensors));
    writeFile(folder_ / "config.json", R"({"model_type": "gpt2"})");
    open(folder_.path());
  }

  QString runtimes() const {
    waitUntil([&] { return !find<QLabel>("runtimes").text().startsWith("Measuring"); });
    return find<QLabel>("runtimes").text();
  }

  const TemporaryFolder folder_;
};

TEST_F(Preparing, OffersNoTargetThatCannotHoldTheModel) {
  openGpt2();
  const auto& targets = find<QComboBox>("target");
  EXPECT_GT(targets.findText("bitsandbytes", Qt::MatchStartsWith), 0);
  for (const char* name : {"xgboost", "onnx", "compressed-tensors"}) {
    EXPECT_LT(targets.findText(name, Qt::MatchStartsWith), 0) << name;
  }
}

TEST_F(Preparing, ATargetLimitsTheControlsAndTheTableShowsWhatIsWritten) {
  openGpt2();
  clickRow(1);
  pick("target", "bitsandbytes");
  EXPECT_THAT(find<Banner>().message(), Says("cannot hold int4"));
  EXPECT_THAT(runtimes(), Says("Loads in transformers"));
  EXPECT_EQ(find<SegmentedControl>("bits").choices(), QStringList{"4"});
  setScheme("int8");
  EXPECT_THAT(find<QLabel>("schemeMessage").text(), Says("only nf4 and fp4"));
  setScheme("nf4");

  const std::size_t tensor = *document_.selection().tensor();
  EXPECT_EQ(results().info(tensor).name, "h.0.attn.c_attn.weight");
  EXPECT_EQ(cell(static_cast<int>(tensor), columnOf("shape")), "192 × 64");
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  const ExportPlan written = planExport(quantizer, openModel(folder_.path()), {parseChoice("nf4")},
                                        {.format = "bitsandbytes"}, task);
  EXPECT_EQ(figure("total/sqnr_db"), sqnrText(written.totals.statistics));

  while (document_.history().canUndo()) {
    clickRow(0);
    press("Ctrl+Z");
  }
  settle();
  EXPECT_EQ(find<QComboBox>("target").currentText(), "Any");
  EXPECT_EQ(cell(1, columnOf("scheme")), "int4");
}

TEST_F(Preparing, ATensorIsShownAsItsSchemesBlocksRun) {
  openGpt2();
  clickRow(1);
  for (const auto& [scheme, shape] :
       {std::pair{"int8", "192 × 64"}, {"uniquant8", "64 × 192"}, {"nf4", "192 × 64"}}) {
    setScheme(scheme);
    EXPECT_EQ(cell(1, columnOf("shape")), shape);
    EXPECT_EQ(document_.selection().tensor(), 1);
    Quantizer quantizer({DeviceChoice::Cpu, 1});
    Task task;
    const ExportPlan written = planExport(quantizer, openModel(folder_.path()),
                                          {parseChoice(scheme)}, {.format = "hdf5"}, task);
    EXPECT_EQ(figure("total/sqnr_db"), sqnrText(written.totals.statistics));
  }
}

TEST_F(Preparing, PassingThroughATargetLeavesNoTraceInTheScheme) {
  openGpt2();
  setScheme("int8");
  pick("target", "bitsandbytes");
  EXPECT_EQ(document_.recipe().defaultScheme->type->bits, 4);
  pick("target", "Any");
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "int8");
}

TEST_F(Preparing, AFailureLeavesTheSettingAsItWas) {
  openGpt2();
  pick("target", "gguf");  // The folder has no tokenizer.
  EXPECT_THAT(find<Banner>().message(), Says(".json"));
  EXPECT_EQ(find<QComboBox>("target").currentText(), "Any");
  EXPECT_TRUE(results().isComplete());
  EXPECT_EQ(document_.recipe(), Recipe{parseChoice("int4")});
  EXPECT_FALSE(document_.history().canUndo());
}

TEST_F(Preparing, NothingCountsAsCurrentMeanwhile) {
  openGpt2();
  document_.setPreparation({"bitsandbytes"});
  EXPECT_EQ(results().freshCount(), 0);
  EXPECT_TRUE(table().model()->index(1, columnOf("size")).data(LayerModel::StaleRole).toBool());
  document_.stop();
  settle();
  EXPECT_FALSE(document_.target());
  EXPECT_TRUE(results().isComplete());
}

TEST_F(Preparing, AModelThatLlamaCppCannotLoadIsToldSoWhereverItIsOffered) {
  open(dataPath("samples/keras/model.keras"));
  const auto& targets = find<QComboBox>("target");
  EXPECT_LT(targets.findText("gguf", Qt::MatchStartsWith), 0);
  EXPECT_THAT(
      window_.findChildren<QMenu*>(),
      testing::Contains(testing::Property(&QMenu::title, Says("presets · not for this model"))));
  press("Ctrl+E");
  pickItem(child(dialogOf<ExportDialog>(window_), "format"), "gguf");
  EXPECT_THAT(find<QLabel>("exportMessage").text(),
              Says("gguf cannot hold this model. It is neither a GGUF file nor"));
  EXPECT_FALSE(find("write").isEnabled() || find("fileSize").isVisible());
}

TEST_F(Preparing, ExportWaitsForIt) {
  open(dataPath("samples/gguf/f16.gguf"));
  pickItem(find("target"), "gguf");
  ASSERT_EQ(document_.activity(), Document::Activity::Preparing);
  EXPECT_FALSE(find("export").isEnabled());
  click(find("export"));
  EXPECT_FALSE(window_.findChild<ExportDialog*>());
  EXPECT_FALSE(window_.findChild<QAction*>("export")->isEnabled());

  settle();
  press("Ctrl+E");
  EXPECT_THAT(child<QComboBox>(dialogOf<ExportDialog>(window_), "format").currentText(),
              Says("gguf"));
}

TEST_F(Preparing, TheMenuGivesAPresetAndItsTarget) {
  open(dataPath("samples/gguf/f16.gguf"));
  openMenu("Recipe");
  clickEntry("presets");
  clickEntry("5 to 8 bits");
  clickEntry("Q5_K_M");
  settle();
  EXPECT_EQ(document_.recipe(), presetRecipe("Q5_K_M", *results().model()));
  EXPECT_THAT(runtimes(), Says("Loads in llama.cpp."));
}

TEST_F(Preparing, ASmallPresetAsksForImportance) {
  open(dataPath("samples/gguf/f16.gguf"));
  for (const char* preset : {"Q4_K_M", "IQ2_M"}) {
    find<RuleEditor>().usePreset(preset);
    settle();
  }
  EXPECT_THAT(find<Banner>().message(), Says("IQ2_M harms a model far more without"));
}

TEST_F(Preparing, APresetOnItsWayOutlastsALaterCalibration) {
  open(dataPath("samples/gguf/f16.gguf"));
  const TensorInfo& tensor = results().info(*document_.selection().tensor());
  writeFile(folder_ / "imatrix",
            asImatrix({{tensor.name, std::vector(tensor.shape.back(), 2.0F)}}));
  find<RuleEditor>().usePreset("Q5_K_M");
  Preparation calibrated = document_.wantedPreparation();
  calibrated.imatrix = folder_ / "imatrix";
  document_.setPreparation(calibrated);
  settle();
  EXPECT_EQ(document_.preparation(), calibrated);
  EXPECT_EQ(document_.recipe(), presetRecipe("Q5_K_M", *results().model()));
}

TEST_F(Preparing, ASchemeChosenMeanwhileIsNotOverwritten) {
  open(dataPath("samples/gguf/f16.gguf"));
  find<RuleEditor>().usePreset("Q5_K_M");
  type(find("schemeText"), "q8_0");
  settle();
  EXPECT_EQ(document_.preparation().target, "gguf");
  EXPECT_EQ(document_.recipe(), Recipe{parseChoice("q8_0")});

  // Nor by the target after that.
  emit find<TargetControl>().targetChosen("");
  document_.setRecipe({parseChoice("q5_0")});
  settle();
  pick("target", "gguf");
  EXPECT_EQ(document_.preparation().target, "gguf");
  EXPECT_EQ(document_.recipe(), Recipe{parseChoice("q5_0")});
}

TEST_F(Preparing, TargetsInARowStartFromTheSameScheme) {
  open(dataPath("samples/gguf/f16.gguf"));
  setScheme("kbit3");
  const Recipe before = document_.recipe();
  pick("target", "gguf");
  EXPECT_NE(document_.recipe(), before);
  pick("target", "Any");
  EXPECT_EQ(document_.recipe(), before);
}

TEST_F(Preparing, APresetBecomesRulesThatCanBeEdited) {
  open(dataPath("samples/gguf/f16.gguf"));
  pick("target", "gguf");
  pick("preset", "Q4_K_M");
  EXPECT_EQ(document_.recipe(), presetRecipe("Q4_K_M", *results().model()));

  EXPECT_THAT(runtimes(), Says("Loads in llama.cpp."));

  clickRow(1);
  giveScheme("f16");
  EXPECT_EQ(cell(1, columnOf("scheme")), "f16");
  waitUntil([this] { return find<QComboBox>("preset").currentIndex() < 0; });
  press("Ctrl+Z");
  waitUntil([this] { return find<QComboBox>("preset").currentText() == "Q4_K_M"; });
}

TEST_F(Preparing, CalibrationAddsItsColumnsAndNamesTheMeasure) {
  openFormula();
  const auto isShown = [this](int column) { return !table().isColumnHidden(column); };
  EXPECT_EQ(find<QLabel>("measure").text(), "Measure: weight error");
  EXPECT_THAT(find("measure").toolTip(), Says("proxy"));
  clickRow(kLayer2);
  click(find("pin"));

  // With equal importance, the weighted error is the plain one.
  load("Imatrix", asImatrix({{"layers.1.weight", std::vector(256, 2.0F)}}));
  EXPECT_THAT(find<Banner>().message(), Says("layers.2.weight"));
  EXPECT_EQ(document_.selection().tensor(), kLayer2);
  EXPECT_EQ(find<QLabel>("measure").text(), "Measure: importance-weighted error");
  EXPECT_TRUE(isShown(columnOf("weighted_error")) && !isShown(columnOf("output_error")));
  const double plain = std::pow(10, -*statistics(kLayer1).sqnrDb() / 20);
  EXPECT_NEAR(cell(kLayer1, columnOf("weighted_error")).chopped(1).toDouble(), 100 * plain, 0.05);
  EXPECT_EQ(figure("total/weighted_error"), cell(kLayer1, columnOf("weighted_error")));
  EXPECT_EQ(cell(kLayer2, columnOf("weighted_error")), "");

  load("Activations",
       asSafetensors({floats("layers.1.weight", {8, 256}, normalFloats({8, 256}, 1))}));
  EXPECT_EQ(find<QLabel>("measure").text(), "Measure: output error");
  EXPECT_EQ(cell(kLayer1, columnOf("output_error")),
            QString::asprintf("%#.3g%%", 100 * *results().result(kLayer1)->output->relative()));
  setScheme("int8");
  waitUntil([this] { return document_.pinned().isComplete(); });
  EXPECT_THAT(cell(kLayer1, columnOf("Δoutput_error")), Says("−"));

  for (const char* button : {"clearActivations", "clearImatrix"}) {
    click(find(button));
    settle();
  }
  EXPECT_FALSE(isShown(columnOf("weighted_error")) || isShown(columnOf("Δoutput_error")));
  load("Imatrix", "not one");
  EXPECT_THAT(find<Banner>().message(), Says("Imatrix: "));
  EXPECT_FALSE(find("clearImatrix").isVisible());
}

TEST(SchemeEditor, NoControlLeadsOutOfATarget) {
  for (const Target& target : targetTable()) {
    if (target.runtimes.empty()) continue;
    SchemeEditor editor;
    editor.setTarget(&target);
    editor.show();
    const auto expectAccepted = [&] {
      EXPECT_EQ(target.refusal(*editor.choice()), "")
          << target.name << ' ' << toString(editor.choice());
      EXPECT_FALSE(editor.showsMistake()) << target.name << ' ' << toString(editor.choice());
    };
    auto& families = child<QComboBox>(editor, "family");
    for (int family = 0; family < families.count(); ++family) {
      pickItem(families, families.itemText(family));
      expectAccepted();
      for (const char* name :
           {"blockSlider", "scale", "variant", "asym", "nested", "search", "fit"}) {
        QWidget& control = child(editor, name);
        if (!control.isVisible() || !control.isEnabled()) continue;
        QTest::keyClick(&control,
                        qobject_cast<QAbstractButton*>(&control) ? Qt::Key_Space : Qt::Key_Down);
        expectAccepted();
      }
    }
  }
}

}  // namespace
}  // namespace quantscope::test
