// The measured figure in the header, what stands in its way, and the Quality tab.

#include <QCheckBox>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QSpinBox>

#include "app/window/export_dialog.h"
#include "app/window/preferences.h"
#include "tests/window/quality_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/wording.h"
#include "widgets/quality/depth_plot.h"

namespace quantscope::test {
namespace {

using QualityHeader = StandInTest;

TEST_F(QualityHeader, FollowsTheSettingAndRemembersEarlierOnes) {
  openDecoder();
  const double fourBits = measured();
  EXPECT_NEAR(fourBits, errorOfMatrix(), 0.01 * fourBits);
  EXPECT_THAT(header().detail(), Says("± "));
  EXPECT_THAT(label("qualityLine"), Says("Top-1 83.3% · PPL 7.39 → "));
  EXPECT_THAT(header().toolTip(), Says("12 tokens scored on Stand-in"));
  const QString verdict = header().verdict();

  choose(find("bits"), "2");
  EXPECT_TRUE(header().isStale());
  const double twoBits = measured();
  EXPECT_NEAR(twoBits, errorOfMatrix(), 0.01 * twoBits);
  EXPECT_NE(header().verdict(), verdict);

  choose(find("bits"), "4");
  EXPECT_FALSE(header().isStale());
  EXPECT_EQ(measured(), fourBits);
  EXPECT_EQ(countOf("evaluate"), 2);
  EXPECT_EQ(countOf("start"), 1);
}

TEST_F(QualityHeader, AQuickFigureComesFirstAndAChangeDoesNotWaitForTheRest) {
  steer("hold");
  openDecoder();
  const auto hasQuickFigure = [&] { return header().isVisible() && !header().isStale(); };
  waitUntil(hasQuickFigure);
  EXPECT_EQ(meter().state(), State::Measuring);
  const double fourBits = header().value().toDouble();

  choose(find("bits"), "3");
  waitUntil(hasQuickFigure);
  EXPECT_GT(header().value().toDouble(), fourBits);
  const double roughError = header().detail().mid(2).toDouble();
  letGo();
  measured();
  EXPECT_LT(header().detail().mid(2).toDouble(), roughError);
}

TEST_F(QualityHeader, APinnedSettingIsMeasuredAfterTheCurrentOne) {
  openDecoder();
  measured();
  const QString fourBits = header().value();
  click(find("pin"));
  setScheme("int3");
  measured();
  EXPECT_THAT(header().detail(), Says("A " + fourBits));
  EXPECT_EQ(countOf("evaluate"), 2);
  for (const FigureReadout* shown : window_.findChildren<FigureReadout*>()) {
    if (!shown->isVisible()) continue;
    EXPECT_GE(shown->width(), shown->sizeHint().width()) << qPrintable(shown->objectName());
  }

  steer("hold");
  showPage("Quality");
  type(find("tokenCount"), "1024");
  waitUntil([&] { return !header().isStale(); });
  EXPECT_THAT(header().detail(), testing::Not(Says("A ")));
  letGo();
  measured();
  EXPECT_THAT(header().detail(), Says("A " + fourBits));
  waitUntil([&] { return find<DepthPlot>().pinnedErrors().size() == 3; });
  click(find("pin"));
  waitUntil([&] { return !header().detail().contains("A "); });
}

TEST_F(QualityHeader, AComparedFileGetsItsOwnFigure) {
  openDecoder();
  const double fourBits = measured();
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  exportModel(quantizer, results().model(), {parseScheme("q8_0")}, {folder_ / "other.gguf"}, task);
  press("Ctrl+M");
  giveFile(folder_ / "other.gguf");
  waitUntil([&] { return document_.fixed() != nullptr; });
  const double eightBits = measured();
  EXPECT_NEAR(eightBits, errorOfMatrix(), 0.01 * eightBits);
  EXPECT_LT(eightBits, fourBits / 100);
}

TEST_F(QualityHeader, WithoutLiveMeasuringOnlyTheUserAsksForAFigure) {
  openDecoder();
  const double fourBits = measured();
  click(find("live"));
  EXPECT_FALSE(preferences::measuresLive());
  setScheme("int3");
  waitUntil([&] { return isQuiet(document_); });
  EXPECT_TRUE(header().isStale());
  EXPECT_EQ(countOf("evaluate"), 1);

  click(find("qualityLink"));
  const double threeBits = measured();
  EXPECT_GT(threeBits, fourBits);
  EXPECT_EQ(countOf("start"), 2) << "the runner kept its memory";
  setScheme("int2");
  EXPECT_EQ(meter().state(), State::Waiting);
  press("F5");
  EXPECT_GT(measured(), threeBits);
}

TEST_F(QualityHeader, SweepAndBudgetDoNotWaitForIt) {
  steer("hold");
  openDecoder();
  waitUntil([&] { return countOf("evaluate") == 1; });
  showPage("Budget");
  waitUntil([&] { return find("budgetSlider").isEnabled() && countOf("evaluate") == 2; });
  showPage("Sweep");
  const QAbstractItemModel& grid = *find<QTableView>("sweepGrid").model();
  waitUntil([&] { return countOf("evaluate") == 3; });
  for (int row = 0; row < grid.rowCount(); ++row) {
    EXPECT_NE(grid.index(row, 0).data().toString(), "…");
  }
  letGo();
  EXPECT_GT(measured(), 0);
}

TEST_F(QualityHeader, AModelThatCannotRunSaysWhyAndKeepsTheOtherFigures) {
  openDecoder();
  measured();
  openFormula();
  EXPECT_FALSE(header().isVisible());
  EXPECT_FALSE(find<Banner>().isVisible());
  EXPECT_FALSE(find("calibrate").isEnabled());
  EXPECT_THAT(figure("total/sqnr_db"), Says(" dB"));
  click(find("qualityLink"));
  EXPECT_THAT(label("offerText"), Says("This model has no config.json"));
  EXPECT_FALSE(find("takeOffer").isVisible());
}

using QualityFaults = StandInTest;

TEST_F(QualityFaults, AKilledRunnerIsExplainedAndStartsAgain) {
  openDecoder();
  const double fourBits = measured();
  steer("fault", "kill");
  setScheme("int3");
  waitFor(State::Failed);
  EXPECT_THAT(find<Banner>().message(), Says("was killed"));
  EXPECT_TRUE(header().isStale());
  EXPECT_TRUE(results().isComplete());

  click(find("qualityLink"));
  EXPECT_GT(measured(), fourBits);
  EXPECT_FALSE(find<Banner>().isVisible());
}

TEST_F(QualityFaults, AModelThatFailsAtOnceIsNotTriedForEverySetting) {
  steer("fault", R"({"subject": "model", "error": "is of an <i>unknown architecture"})");
  openDecoder();
  waitFor(State::Failed);
  EXPECT_THAT(find<Banner>().message(), Says("is of an <i>unknown architecture"));
  EXPECT_FALSE(header().isVisible());
  setScheme("int3");
  waitUntil([&] { return isQuiet(document_); });
  EXPECT_EQ(countOf("evaluate"), 1);

  showPage("Quality");
  click(find("takeOffer"));
  EXPECT_GT(measured(), 0);
}

TEST_F(QualityFaults, ABadTextIsNamedAndTheBuiltInOneIsAClickAway) {
  openDecoder();
  measured();
  showPage("Quality");
  writeFile(folder_ / "empty.txt", "");
  click(find("scoredInput"));
  giveFile(folder_ / "empty.txt");
  waitFor(State::Failed);
  EXPECT_THAT(label("offerText"), Says("empty.txt: is empty"));

  writeFile(folder_ / "short.txt", "Too short.");
  steer("fault", R"({"subject": "text", "error": "has only 3 tokens"})");
  click(find("scoredInput"));
  giveFile(folder_ / "short.txt");
  waitUntil([&] { return label("offerText").contains("short.txt: has only 3 tokens"); });

  click(find("builtInText"));
  measured();
  EXPECT_TRUE(find("tokens").isVisible());
}

TEST_F(QualityFaults, AFoldersCodeRunsOnlyOnceItIsAllowedForThatModel) {
  DecoderFolder decoder = DecoderFolder::llama(2);
  decoder.config["auto_map"] = R"({"AutoModel": "own.Model"})";
  openDecoder(decoder);
  waitFor(State::NeedsTrust);
  EXPECT_FALSE(find<Banner>().isVisible());
  click(find("qualityLink"));
  EXPECT_EQ(meter().state(), State::NeedsTrust);
  click(find("takeOffer"));
  EXPECT_GT(measured(), 0);

  open(model());
  waitFor(State::NeedsTrust);
}

TEST_F(QualityFaults, AnotherFaultOfAModelWithCodeAsksForNoConsent) {
  DecoderFolder decoder = DecoderFolder::llama(2);
  decoder.config["auto_map"] = R"({"AutoModel": "needless.Model"})";
  steer("fault", "kill");
  openDecoder(decoder);
  waitUntil([&] { return !meter().obstacle().isEmpty(); });
  ASSERT_EQ(find<QPushButton>("qualityLink").text(), "Try again");
  click(find("qualityLink"));
  EXPECT_GT(measured(), 0);
  EXPECT_FALSE(meter().host().options().trustsCode);
}

TEST_F(QualityFaults, CalibratedTextGetsANoteIfItIsBuiltInAndIsRefusedIfItIsChosen) {
  steer("overlap");
  openDecoder();
  measured();
  EXPECT_EQ(find<QPushButton>("qualityLink").text(), "1 note");
  click(find("qualityLink"));
  EXPECT_EQ(label("inputNotices"), "The built-in text was calibrated on");

  writeFile(folder_ / "book.txt", "Some text.");
  click(find("scoredInput"));
  giveFile(folder_ / "book.txt");
  waitFor(State::Failed);
  EXPECT_THAT(label("offerText"), Says("book.txt: was calibrated on"));
}

TEST_F(QualityFaults, AModelOfPicturesAsksForAFolder) {
  steer("pictures");
  openDecoder();
  waitFor(State::NeedsInput);
  click(find("qualityLink"));
  create_directory(folder_ / "photos");
  writeFile(folder_ / "photos/cat.png", "A stand-in reads no pictures.");
  click(find("takeOffer"));
  giveFile(folder_ / "photos");
  measured();
  EXPECT_EQ(figure("scored"), "12 pictures");
  EXPECT_EQ(label("inputNotices"), "One file is left out");
  EXPECT_FALSE(find("prompt").isVisible());

  showPage("Publish");
  rest();
  EXPECT_FALSE(find("publishRefine").isVisible()) << "it cannot write its own calibration input";
  EXPECT_THAT(label("publishUnrefined"), Says("first click Calibrate"));
}

/// Scripts stand in for python3 and for pip, whose part the runner's stand-in takes over.
TEST_F(QualityFaults, TheFirstUseOffersAnInstallationThatCanBeStopped) {
  if (space(folder_.path()).available < std::uintmax_t{10} << 30) GTEST_SKIP() << "too little room";
  const std::string path = std::getenv("PATH");
  const auto script = [&](const std::filesystem::path& file, const std::string& body) {
    writeFile(file, "#!/bin/sh\nPATH='" + path + "'\n" + body + '\n');
    permissions(file, std::filesystem::perms::owner_all);
  };
  const std::string own = folder_.path();
  create_directory(folder_ / "bin");
  script(folder_ / "bin/python3", "mkdir \"$4/bin\" && ln -s " + own + "/pip \"$4/bin/python\"");
  script(folder_ / "pip", "[ \"$3\" = pip ] || exec " + dataPath("stand_in_runner.py").string() +
                              " \"$@\"\nwhile [ -e " + own + "/hold ]; do sleep 0.01; done\n" +
                              "[ -e " + own + "/online ] || { echo no network >&2; exit 1; }");
  const Variable programs("PATH", own + "/bin:" + path);
  const Variable data("XDG_DATA_HOME", own + "/data");
  const Variable none("QUANTSCOPE_PYTHON", std::nullopt);

  openDecoder();
  EXPECT_FALSE(header().isVisible());
  click(find("calibrate"));
  auto& install = find<QPushButton>("takeOffer");
  EXPECT_THAT(install.text(), Says("GiB"));
  EXPECT_FALSE(exists(folder_ / "data/quantscope/runner"));

  steer("hold");
  click(install);
  QWidget& stop = child(find("qualityPage"), "stop");
  waitUntil([&] { return stop.isVisible(); });
  click(stop);
  waitUntil([&] { return install.isVisible(); });
  EXPECT_FALSE(exists(folder_ / "data/quantscope/runner"));

  letGo();
  click(install);
  waitUntil([&] { return label("offerText").contains("no network"); });
  steer("online");
  click(install);
  EXPECT_GT(measured(), 0);
}

using QualityTab = StandInTest;

TEST_F(QualityTab, TheMouseAndTheKeysShowEachTokensPredictions) {
  openDecoder();
  measured();
  TokenView& tokens = shownTokens();
  const auto shown = [&] { return find("predictions").accessibleDescription(); };
  EXPECT_THAT(tokens.toPlainText(), Says("Once upon a <b>time↵\nthere was"));
  EXPECT_THAT(shown(), Says("there: KL ")) << "the worst comes first";
  EXPECT_THAT(shown(), Says("Original: there 75.0%, rival 12.5%. Quantized: rival 50.0%, there"));

  moveMouse(*tokens.viewport(), tokens.pointOf(0));
  EXPECT_THAT(shown(), Says("<b>time: KL "));
  QTest::mouseClick(tokens.viewport(), Qt::LeftButton, {}, tokens.pointOf(3));
  EXPECT_THAT(shown(), Says("was: KL "));
  for (const auto& [key, word] : {std::pair(Qt::Key_Right, "a: "),
                                  {Qt::Key_End, "model: "},
                                  {Qt::Key_Home, "<b>time: "},
                                  {Qt::Key_Right, "↵: "},
                                  {Qt::Key_Right, "there: "},
                                  {Qt::Key_N, "there: "},
                                  {Qt::Key_N, "a: "},
                                  {Qt::Key_P, "there: "}}) {
    QTest::keyClick(&tokens, key);
    EXPECT_TRUE(shown().startsWith(word)) << qPrintable(shown());
  }
}

TEST_F(QualityTab, TheColoursAndTheDepthsFollowTheSetting) {
  openDecoder();
  measured();
  TokenView& tokens = shownTokens();
  const auto strength = [&](std::size_t token) {
    return tokens.cursorForPosition(tokens.pointOf(token))
        .charFormat()
        .background()
        .color()
        .alpha();
  };
  const int fourBits = strength(2);
  const double lastError = find<DepthPlot>().errors().back();
  choose(find("bits"), "2");
  EXPECT_TRUE(tokens.isStale() && find<DepthPlot>().isStale());
  measured();
  waitUntil([&] { return !tokens.isStale(); });
  EXPECT_GT(strength(2), fourBits);
  EXPECT_GT(strength(2), strength(3));
  EXPECT_GT(find<DepthPlot>().errors().back(), lastError);
  EXPECT_LE(window_.minimumSizeHint().width(), 1280);
  EXPECT_LE(window_.minimumSizeHint().height(), 700);
}

TEST_F(QualityTab, BothModelsAnswerAndTheQuantizedOneFollowsTheSetting) {
  openDecoder();
  measured();
  showPage("Quality");
  auto& quantized = find<QPlainTextEdit>("quantizedAnswer");
  const auto expectAnswer = [&] {
    waitUntil([&] { return quantized.isEnabled() && label("answerNote").contains("differs"); });
    EXPECT_EQ(quantized.toPlainText(), "<b>2 is " + QString::number(errorOfMatrix(), 'f', 4));
  };
  type(find("prompt"), "<b>2");
  expectAnswer();
  EXPECT_EQ(find<QPlainTextEdit>("originalAnswer").toPlainText(), "<b>2 is 0");
  choose(find("bits"), "2");
  EXPECT_FALSE(quantized.isEnabled());
  expectAnswer();

  steer("hold");
  click(find("ask"));
  waitUntil([&] { return countOf("answer") == 3; });
  click(find("ask"));
  waitUntil([&] { return label("answerNote") == "Stopped"; });
}

using ExportTrial = StandInTest;

TEST_F(ExportTrial, TheDialogShowsItAndAFailureWritesNothing) {
  const auto exportTo = [&](const std::filesystem::path& path) {
    waitUntil([&] { return window_.findChild<ExportDialog*>() == nullptr; });
    click(find("export"));
    pickItem(find("format"), "simulated");
    type(find("path"), fromPath(path), false);
    waitUntil([&] { return find("write").isEnabled(); });
    click(find("write"));
    waitUntil(
        [&] { return !window_.findChild<ExportDialog*>() || !label("exportMessage").isEmpty(); });
  };
  openDecoder();
  measured();
  exportTo(folder_ / "good");
  EXPECT_EQ(countOf("crowded"), 0) << "the window's runner lived during the trial";
  EXPECT_THAT(find<Banner>().message(), Says("Tried in a stand-in"));
  EXPECT_TRUE(exists(folder_ / "good/config.json"));

  setScheme("int2");
  measured();
  exportTo(folder_ / "bad");
  EXPECT_THAT(label("exportMessage"), Says("its outputs differ"));
  EXPECT_FALSE(exists(folder_ / "bad"));
  click(find("trial"));
  click(find("write"));
  waitUntil([&] { return window_.findChild<ExportDialog*>() == nullptr; });
  EXPECT_TRUE(exists(folder_ / "bad/config.json"));
}

}  // namespace
}  // namespace quantscope::test
