#include <QClipboard>
#include <QComboBox>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QTableView>

#include "app/window/export_dialog.h"
#include "app/window/publish_page.h"
#include "engine/publish/model_card.h"
#include "engine/publish/published_folder.h"
#include "engine/session/open_model.h"
#include "tests/window/quality_fixture.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/share/card_plot.h"

namespace quantscope::test {
namespace {

class PublishingTest : public StandInTest {
 protected:
  using Ending = PublishQueue::Ending;

  void SetUp() override {
    steer("alike");
    openDecoder();
  }

  void showPublishPage() {
    showPage("Publish");
    type(find("publishFolder"), fromPath(out()), false);
    awaitOutlook();
  }

  void awaitOutlook() {
    waitUntil(
        [&] { return queue().outlook() && queue().outlook()->settled.folder == fromPath(out()); });
    rest();
  }

  void add(const QString& text) {
    type(*find<QComboBox>("publishEntry").lineEdit(), text);
    rest();
  }

  void removeRow(int row) {
    auto& files = find<QTableView>("publishFiles");
    QTest::mouseClick(files.viewport(), Qt::LeftButton, {},
                      files.visualRect(files.model()->index(row, 0)).center());
    click(find("removeFile"));
    rest();
  }

  /// Clicks, and waits for the run to begin and to end.
  Ending runBy(QWidget& button) {
    bool hasRun = false;
    const QObject watch;
    QObject::connect(&queue(), &PublishQueue::changed, &watch, [&] { hasRun |= queue().isBusy(); });
    click(button);
    waitUntil([&] { return hasRun && !queue().isBusy(); });
    rest();
    return queue().ending();
  }

  /// With a calibration, and as far as the first Hessian.
  void beginAndHold() {
    openCalibration();
    showPublishPage();
    steer("hold_hessians");
    click(find("startPublishing"));
    waitUntil([&] { return countOf("hessian") > 0; });
  }

  QStringList column(PublishPage::Column which) const {
    const QAbstractItemModel& rows = *find<QTableView>("publishFiles").model();
    QStringList cells;
    for (int row = 0; row < rows.rowCount(); ++row)
      cells << rows.index(row, which).data().toString();
    return cells;
  }

  QWidget& inStatusLine(const char* button) const {
    QWidget& found = child(find("publishing"), button);
    waitUntil([&] { return found.isVisible(); });
    return found;
  }

  PublishQueue& queue() const { return find<PublishQueue>(); }
  std::filesystem::path out() const { return folder_ / "out"; }
};

TEST_F(PublishingTest, OneClickWritesTheSuggestedFilesRefinedWithTheirCard) {
  openCalibration();
  showPublishPage();
  const QStringList names{"model-Q4_K_M.gguf", "model-Q5_K_M.gguf", "model-Q8_0.gguf"};
  EXPECT_EQ(column(PublishPage::kFile), names);
  EXPECT_THAT(label("publishMessage"), Says("less than a minute"));
  EXPECT_EQ(find<QPushButton>("startPublishing").text(), "Publish 3 files");

  ASSERT_EQ(runBy(find("startPublishing")), Ending::Done) << qPrintable(label("publishMessage"));
  EXPECT_EQ(countOf("hessians"), 1);
  const QString card = QString::fromStdString(readFile(out() / "README.md"));
  for (int row = 0; row < names.size(); ++row) {
    EXPECT_EQ(openModel(out() / toPath(names[row]))->catalogue().format, "gguf");
    EXPECT_THAT(column(PublishPage::kState)[row], Says("Written, refined"));
    EXPECT_THAT(card, Says("| " + column(PublishPage::kDivergence)[row] + " |"));
  }
  EXPECT_TRUE(find<CardPlot>().hasDrawing());
  EXPECT_EQ(results().refinedCount(), 0) << "the window's own setting is not touched";
}

TEST_F(PublishingTest, TakesPresetsSizesLimitsAndTheCurrentSetting) {
  setScheme("q5_0");
  showPublishPage();
  removeRow(2);
  removeRow(0);
  for (const char* text : {"q4_k", "7 bpw", "0.01 KL"}) add(text);
  click(find("addSetting"));
  rest();
  EXPECT_EQ(column(PublishPage::kFile),
            (QStringList{"model-Q5_K_M.gguf", "model-Q4_K_M.gguf", "model-MIX-7bpw.gguf",
                         "model-MIX-KL0.01.gguf", "model-q5_0.gguf"}));
  add("4G");
  EXPECT_THAT(label("publishMessage"), Says("ambiguous"));
  add("1 kB");
  EXPECT_THAT(label("publishMessage"), Says("does not fit"));
  EXPECT_FALSE(find("startPublishing").isEnabled());
  removeRow(5);

  // The stand-in cannot calibrate, which costs the files their calibration and no more.
  ASSERT_EQ(runBy(find("startPublishing")), Ending::Done) << qPrintable(label("publishMessage"));
  EXPECT_EQ(countOf("calibrate"), 1);
  EXPECT_THAT(find<QPlainTextEdit>("publishNotes").toPlainText(), Says("get no calibration"));
  EXPECT_LE(column(PublishPage::kDivergence)[3].section(' ', 0, 0).toDouble(), 0.01);
  for (const QString& name : column(PublishPage::kFile)) EXPECT_TRUE(exists(out() / toPath(name)));
}

TEST_F(PublishingTest, TheWindowWorksMeanwhileAndStopLosesNothing) {
  beginAndHold();
  showPage("Layers");
  setScheme("int8");
  waitUntil([&] { return results().isComplete() && results().totals()->bitsPerWeight > 8; });
  ASSERT_TRUE(queue().isBusy());

  click(inStatusLine("stop"));
  QWidget& resume = inStatusLine("resume");
  EXPECT_FALSE(exists(out()));
  remove(folder_ / "hold_hessians");
  ASSERT_EQ(runBy(resume), Ending::Done);
  EXPECT_THAT(column(PublishPage::kState), testing::Each(Says("refined")));
  EXPECT_FALSE(find("publishing").isVisible());
  waitFor(State::Measured);
}

TEST_F(PublishingTest, AFileThatIsAddedMeanwhileIsWrittenLikeTheOthers) {
  beginAndHold();
  const auto typeEntry = [&](const char* text) {
    type(*find<QComboBox>("publishEntry").lineEdit(), text);
  };
  typeEntry("1 kB");
  waitUntil([&] { return label("publishMessage").contains("does not fit"); });
  typeEntry("Q6_K");
  waitUntil([&] { return column(PublishPage::kFile).size() == 4; });
  EXPECT_EQ(column(PublishPage::kState).back(), "Waiting");
  document_.setPreparation({.target = "mlx"});
  waitUntil([&] { return document_.preparation().target == "mlx"; });

  remove(folder_ / "hold_hessians");
  waitUntil([&] { return !queue().isBusy(); });
  ASSERT_EQ(queue().ending(), Ending::Done) << qPrintable(queue().message());
  EXPECT_THAT(queue().message(), Says("4 files"));
  for (const PublishedFile& file : recordedFilesIn(out())) EXPECT_GT(file.refinedTensors, 0);
  EXPECT_THAT(readFile(out() / "README.md"), testing::HasSubstr("model-Q6_K.gguf"));
}

TEST_F(PublishingTest, OnlyAProposedFolderFollowsTheTarget) {
  const auto folderFor = [&](const char* target) {
    document_.setPreparation({.target = target});
    rest();
    EXPECT_EQ(find<QLineEdit>("publishFolder").text(), queue().outlook()->settled.folder);
    return toPath(queue().outlook()->settled.folder);
  };
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder_.path());
  showPage("Publish");
  rest();
  click(find("publishRefine"));
  const Ending ending = runBy(find("startPublishing"));
  std::filesystem::current_path(before);  // As another sitting may have it.
  ASSERT_EQ(ending, Ending::Done);
  EXPECT_EQ(folderFor("mlx"), folder_ / "model-mlx");
  EXPECT_EQ(folderFor("gguf"), folder_ / "model-GGUF");

  showPublishPage();
  ASSERT_EQ(runBy(find("startPublishing")), Ending::Done);
  EXPECT_EQ(folderFor("mlx"), out());
}

TEST_F(PublishingTest, ResumeIsNotOfferedForAnotherModel) {
  beginAndHold();
  document_.open({});
  waitUntil([&] { return results().model()->catalogue().path.empty(); });
  click(inStatusLine("stop"));
  waitUntil([&] { return !queue().isBusy(); });
  rest();
  EXPECT_THAT(find<QPushButton>("startPublishing").text(), Says("Publish"));
  EXPECT_FALSE(find("publishing").isVisible());
}

TEST_F(PublishingTest, TheHeadingNamesOnlyRuntimesThatLoadThisModel) {
  const auto headingFor = [&](const std::filesystem::path& path) {
    open(path);
    document_.setPreparation({.target = "compressed-tensors"});
    rest();
    return label("publishHeading");
  };
  showPage("Publish");
  EXPECT_EQ(headingFor(model()), "Files for transformers");
  EXPECT_THAT(headingFor(dataPath("cases/token_in_tokenizer_config")), Says("vLLM"));
}

TEST_F(PublishingTest, ASavedAnalysisHasNothingToPublish) {
  showPage("Publish");
  open(dataPath("saved/version1.h5"));
  rest();
  EXPECT_THAT(label("publishMessage"), Says("no weights"));
  EXPECT_FALSE(find("startPublishing").isEnabled());
}

TEST(PublishedPlot, TellsCloseSizesApart) {
  const auto plotAt = [](std::int64_t mebibytes) {
    PublishedFile file;
    file.bytes = mebibytes << 20;
    file.quality = Quality{.divergence = 0.02};
    return plotOf({file});
  };
  EXPECT_THAT(plotAt(101), testing::HasSubstr(">100.5<"));
  EXPECT_THAT(plotAt(1000), testing::HasSubstr(">1005<"));
}

TEST(PublishedPlot, FollowsTheThemeOnlyInTheWindow) {
  PublishedFile file;
  file.bytes = 100 << 20;
  file.quality = Quality{.divergence = 0.02};
  CardPlot plot;
  plot.resize(730, 388);
  for (const bool dark : {true, false}) {
    applyTheme(dark);
    const std::string published = plotOf({file});
    EXPECT_THAT(published,
                testing::HasSubstr(R"(<rect width="730" height="388" rx="6" fill="#fff"/>)"));
    plot.setDrawing(QByteArray::fromStdString(published), true);
    EXPECT_EQ(plot.grab().toImage().pixelColor(3, 200), theme().surface);
  }
}

TEST_F(PublishingTest, WhatAProjectKeepsOfARunIsEnoughToResumeIt) {
  beginAndHold();
  const QJsonObject kept = document_.pageStates().choices();  // As a crash would leave it.
  click(inStatusLine("stop"));
  inStatusLine("resume");
  remove(folder_ / "hold_hessians");
  open(model());
  EXPECT_FALSE(find("publishing").isVisible());

  openCalibration();
  showPage("Layers");
  document_.pageStates().beginReplacing(kept, {});
  document_.pageStates().endReplacing();
  rest();
  EXPECT_FALSE(exists(out())) << "it must wait to be asked";
  ASSERT_EQ(runBy(inStatusLine("resume")), Ending::Done);
  EXPECT_TRUE(exists(out() / "model-Q8_0.gguf"));
}

TEST_F(PublishingTest, AsksBeforeItReplacesFilesOfOtherSettings) {
  showPublishPage();
  click(find("publishRefine"));
  ASSERT_EQ(runBy(find("startPublishing")), Ending::Done);
  EXPECT_EQ(countOf("calibrate"), 0);
  const auto before = filesUnder(out());

  type(find("publishLicence"), "mit", false);
  ASSERT_EQ(runBy(find("startPublishing")), Ending::NeedsConsent);
  EXPECT_THAT(label("publishMessage"),
              testing::AllOf(Says("other settings"), testing::Not(Says("--force"))));
  EXPECT_EQ(filesUnder(out()), before);
  ASSERT_EQ(runBy(find("replacePublished")), Ending::Done);
  EXPECT_EQ(openModel(out() / "model-Q8_0.gguf")->catalogue().metadata.at("general.license"),
            "mit");
}

TEST_F(PublishingTest, AnExportIsNamedAfterItsPresetAndHasACommand) {
  for (const std::string preset : {"Q4_K_S", "Q4_K_M"}) {
    document_.setPreparation({.target = "gguf"}, "preset", PresetName{preset});
    settle();
    click(find("export"));
    waitUntil([&] { return find("write").isEnabled(); });
    EXPECT_TRUE(find<QLineEdit>("path").text().endsWith(toQString("/model-" + preset + ".gguf")));
    const QAbstractItemModel& listed = *find<QTableView>("deviations").model();
    EXPECT_EQ(listed.index(listed.rowCount() - 1, 0).data(), "5 norms, biases and other vectors");

    type(find("path"), fromPath(folder_ / "it's.gguf"), false);
    waitUntil([&] { return find("write").isEnabled(); });
    click(find("copyExportCommand"));
    const std::string command = QApplication::clipboard()->text().toStdString();
    EXPECT_THAT(command, testing::HasSubstr(" --recipe " + preset));
    const std::string line =
        QApplication::applicationDirPath().toStdString() + '/' + command + " --force >/dev/null";
    // NOLINTNEXTLINE(bugprone-command-processor): the command is meant for a shell.
    ASSERT_EQ(std::system(line.c_str()), 0);
    type(find("path"), fromPath(folder_ / (preset + ".gguf")), false);
    waitUntil([&] { return find("write").isEnabled(); });
    click(find("write"));
    waitUntil([&] { return !window_.findChild<ExportDialog*>(); });
    EXPECT_EQ(readFile(folder_ / "it's.gguf"), readFile(folder_ / (preset + ".gguf")));
  }
}

}  // namespace
}  // namespace quantscope::test
