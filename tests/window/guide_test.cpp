// Walks through docs/guide.md. resources/scripts/make_pictures.sh runs it with:
//   QUANTSCOPE_GUIDE_MODEL     the model; a small GGUF when unset
//   QUANTSCOPE_GUIDE_PICTURES  a folder for the guide's pictures
//   QUANTSCOPE_PYTHON          with a model, for the steps that run it

#include <QAbstractButton>
#include <QDir>
#include <QLineEdit>

#include "app/window/export_dialog.h"
#include "app/window/publish_queue.h"
#include "engine/session/open_model.h"
#include "tests/support/files.h"
#include "tests/window/quality_fixture.h"
#include "widgets/common/wording.h"
#include "widgets/settings/scheme_dialog.h"

namespace quantscope::test {
namespace {

class Guide : public MeasuringTest {
 protected:
  Guide() : MeasuringTest(User::New) {}

  void save(QWidget& widget, const QString& name, int height = -1) {
    const QString folder = qEnvironmentVariable("QUANTSCOPE_GUIDE_PICTURES");
    if (folder.isEmpty()) return;
    rest();
    QTest::qWait(1000);  // For the pages that the first painting asks for.
    const QRect part(0, 0, widget.width(), height < 0 ? widget.height() : height);
    EXPECT_TRUE(widget.grab(part).save(QDir(folder).filePath(name + ".png")));
  }

  void chooseRuntimeAndSize() {
    rest();
    choose(find("runtimeChoices"), "llama.cpp");
    for (const char* size : {"Q8_0", "Q3_K_M", "Q4_K_M"}) {
      rest();
      choose(find("sizeChoices"), size);
      EXPECT_EQ(document_.recipe().preset, size);
    }
    rest();
    save(window_, "window");
  }

  void seeTheDamage() {
    EXPECT_GT(shownTokens().tokenCount(), 0);
    type(find("prompt"), "Why is the sky blue? Answer in two sentences.");
    save(window_, "guide-quality");
  }

  /// Returns the size of the file.
  std::uintmax_t exportTo(const std::filesystem::path& path, const QString& picture = {}) {
    click(find("export"));
    auto& dialog = dialogOf<ExportDialog>(window_);
    waitUntil([&] { return child(dialog, "write").isEnabled(); });
    const QString name = QFileInfo(child<QLineEdit>(dialog, "path").text()).fileName();
    type(child(dialog, "path"), name, false);  // Without the folder of this machine.
    if (!picture.isEmpty()) save(dialog, picture);
    type(child(dialog, "path"), fromPath(path), false);
    waitUntil([&] { return child(dialog, "write").isEnabled(); });
    click(child(dialog, "write"));
    runUntil([&] { return window_.findChild<ExportDialog*>() == nullptr; });
    click(find("dismiss"));
    EXPECT_EQ(openModel(path)->tensors().size(), results().size());
    return file_size(path);
  }

  void publishTo(const std::filesystem::path& folder) {
    click(find("publish"));
    rest();
    type(find("publishFolder"), fromPath(folder), false);
    rest();
    EXPECT_EQ(find<QAbstractButton>("startPublishing").text(), "Publish 3 files");
    click(find("startPublishing"));
    runUntil([&] { return exists(folder / "README.md") && !find<PublishQueue>().isBusy(); });
    save(window_, "guide-publish", 372);  // Below are the folders of this machine.
  }

  std::size_t findTheWorstLayer() {
    showPage("Explore");
    waitUntil([&] { return map().cellOf(document_.selection().tensor().value()).has_value(); });
    QTest::keyClick(&map(), Qt::Key_Home);
    choose(find("heatMapQuantity"), "Weights");
    waitForPicture(heat());
    waitForBlock();
    waitUntil([&] { return !label("verdict").isEmpty(); });
    save(window_, "guide-explore");
    return document_.selection().tensor().value();
  }

  void raiseOnly(std::size_t worst) {
    const std::vector<ResultPointer> before = results().results();
    click(find("pin"));
    click(child(find("explorePage"), "setScheme"));
    type(child(dialogOf<SchemeDialog>(window_), "schemeText"), "q8_0");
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
    const std::int64_t bytes = results().totals()->bytes;
    constexpr std::int64_t kGuidesBudget = 90 << 20;
    const std::int64_t budget = bytes > kGuidesBudget ? kGuidesBudget : roundUp(bytes, 10 << 10);
    click(find("toBudget"));
    runUntil([&] { return find("budgetSlider").isEnabled() && figure("planLoss") != "–"; });
    const Recipe before = document_.recipe();
    type(find("budgetSize"), bytesText(budget));
    runUntil([&] { return document_.recipe() != before; });
    rest();
    save(window_, "guide-budget");
    return budget;
  }
};

TEST_F(Guide, LeadsFromAModelToItsFilesAndOnToABudget) {
  const QString model = qEnvironmentVariable("QUANTSCOPE_GUIDE_MODEL");
  const Variable python("QUANTSCOPE_PYTHON", model.isEmpty() ? std::nullopt : realPython());
  const TemporaryFolder folder;
  open(model.isEmpty() ? dataPath("samples/gguf/f16.gguf") : toPath(model));
  chooseRuntimeAndSize();
  if (meter().mayMeasure()) seeTheDamage();
  exportTo(folder / "usual.gguf", "guide-export");
  publishTo(folder / "published");

  const std::size_t worst = findTheWorstLayer();
  raiseOnly(worst);
  const std::int64_t budget = fitASize();
  EXPECT_EQ(results().assignment(worst)->scheme.value().type->name, "q8_0");
  EXPECT_LE(exportTo(folder / "planned.gguf"), budget);
}

}  // namespace
}  // namespace quantscope::test
