// Walks through docs/guide.md. resources/scripts/make_pictures.sh runs it with:
//   QUANTSCOPE_GUIDE_MODEL     the model; a small GGUF when unset
//   QUANTSCOPE_GUIDE_PICTURES  a folder for the guide's pictures
//   QUANTSCOPE_PYTHON          with a model, for the steps that run it

#include <QDir>
#include <QLineEdit>
#include <QSlider>

#include "app/window/export_dialog.h"
#include "engine/session/open_model.h"
#include "tests/support/files.h"
#include "tests/window/quality_fixture.h"
#include "widgets/common/wording.h"
#include "widgets/settings/scheme_dialog.h"

namespace quantscope::test {
namespace {

class Guide : public MeasuringTest {
 protected:
  void save(QWidget& widget, const QString& name) {
    const QString folder = qEnvironmentVariable("QUANTSCOPE_GUIDE_PICTURES");
    if (folder.isEmpty()) return;
    rest();
    QTest::qWait(1000);  // For the pages that the first painting asks for.
    EXPECT_TRUE(widget.grab().save(QDir(folder).filePath(name + ".png")));
  }

  void seeTheDamage() {
    rest();
    EXPECT_GT(shownTokens().tokenCount(), 0);
    type(find("prompt"), "Why is the sky blue? Answer in two sentences.");
    save(window_, "guide-quality");
  }

  void calibrate() {
    click(find("calibrate"));
    runUntil([&] { return !document_.preparation().calibration.empty(); });
    click(find("dismiss"));
  }

  std::size_t findTheWorstLayer() {
    showPage("Findings");
    const Finding worst = showFindings().front();
    EXPECT_EQ(worst.kind, Finding::Kind::WorstLayer);
    clickFinding(0);
    waitForPicture(find<HeatMapPlot>("findingMap"));
    save(window_, "guide-findings");

    click(find("exploreFinding"));
    choose(find("heatMapQuantity"), "Weights");
    waitForPicture(heat());
    waitForBlock();
    waitUntil([&] { return !label("verdict").isEmpty(); });
    EXPECT_EQ(label("exploredTensor"), toQString(results().info(worst.tensor).name));
    save(window_, "guide-explore");
    return worst.tensor;
  }

  void raiseOnly(std::size_t worst) {
    const std::vector<ResultPointer> before = results().results();
    click(find("pin"));
    click(child(find("explorePage"), "setScheme"));
    type(child(dialogOf<SchemeDialog>(window_), "schemeText"), "int8");
    settle();
    showPage("Layers");
    for (std::size_t tensor = 0; tensor < before.size(); ++tensor) {
      const bool better = statistics(tensor).errorSquares < before[tensor]->statistics.errorSquares;
      EXPECT_EQ(better, tensor == worst);
    }
    save(window_, "guide-raised");
    click(find("pin"));
  }

  /// Returns the budget in bytes.
  std::int64_t fitASize() {
    pickItem(find("target"), "gguf");
    settle();
    showPage("Budget");
    runUntil([&] { return find("budgetSlider").isEnabled() && figure("planLoss") != "–"; });
    const std::int64_t unit = results().totals()->bytes > (10 << 20) ? 10 << 20 : 10 << 10;
    const std::int64_t budget = roundUp(results().totals()->bytes, unit);
    const Recipe before = document_.recipe();
    type(find("budgetSize"), bytesText(budget));
    waitUntil([&] { return document_.recipe() != before; });
    rest();
    save(window_, "guide-budget");
    return budget;
  }

  void exportTo(const std::filesystem::path& path) {
    press("Ctrl+E");
    auto& dialog = dialogOf<ExportDialog>(window_);
    type(find("path"), fromPath(path.filename()), false);
    waitUntil([&] { return find("write").isEnabled(); });
    save(dialog, "guide-export");
    type(find("path"), fromPath(path), false);
    waitUntil([&] { return find("write").isEnabled(); });
    click(find("write"));
    runUntil([&] { return window_.findChild<ExportDialog*>() == nullptr; });  // It refines first.
  }
};

TEST_F(Guide, LeadsFromTheWorstLayerToAFileWithinBudget) {
  const QString model = qEnvironmentVariable("QUANTSCOPE_GUIDE_MODEL");
  const Variable python("QUANTSCOPE_PYTHON", model.isEmpty() ? std::nullopt : realPython());
  open(model.isEmpty() ? dataPath("samples/gguf/f16.gguf") : toPath(model));
  click(find("maxErrorAt"));
  save(window_, "window");

  if (meter().mayMeasure()) seeTheDamage();
  const std::size_t worst = findTheWorstLayer();
  const std::string name = results().info(worst).name;
  raiseOnly(worst);
  if (meter().mayMeasure()) calibrate();
  const std::int64_t budget = fitASize();
  const OptionalScheme& raised =
      results().assignment(results().model()->find(name).value())->scheme;
  EXPECT_EQ(raised.value().type->name, "q8_0");

  const TemporaryFolder folder;
  exportTo(folder / "model.gguf");
  EXPECT_LE(std::filesystem::file_size(folder / "model.gguf"), budget);
  EXPECT_EQ(openModel(folder / "model.gguf")->tensors().size(), results().size());
}

}  // namespace
}  // namespace quantscope::test
