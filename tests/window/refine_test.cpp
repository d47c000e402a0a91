// Refining: what the views show afterwards, what is kept, and what an export writes.

#include <QCheckBox>
#include <QClipboard>
#include <QDir>
#include <QMessageBox>
#include <QProcess>

#include "app/window/export_dialog.h"
#include "tests/window/quality_fixture.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"

namespace quantscope::test {
namespace {

using testing::Not;

class Refining : public StandInTest {
 protected:
  void SetUp() override {
    steer("alike");
    openDecoder();
  }

  double refine() {
    click(find("refine"));
    return refined();
  }

  double refined() {
    waitUntil([&] { return find("refine").isEnabled(); });
    rest();
    return measured();
  }

  std::size_t matrix() const { return results().model()->find(kMatrix).value(); }
  QString schemeOfMatrix() const { return cell(static_cast<int>(matrix()), columnOf("scheme")); }

  /// The first page of the selected tensor's codes, as the byte view has them.
  std::string shownCodes() {
    std::string codes;
    waitUntil([&] { return document_.pages().byteAt(0, 0).has_value(); });
    for (int at = 0; at < 4096; ++at)
      codes += static_cast<char>(document_.pages().byteAt(0, at).value());
    return codes;
  }

  std::string exported(const std::string& name, bool refines) {
    click(find("export"));
    type(find("path"), fromPath(folder_ / name), false);
    waitUntil([&] { return find("write").isEnabled(); });
    if (find<QCheckBox>("refineFirst").isChecked() != refines) click(find("refineFirst"));
    click(find("write"));
    waitUntil(
        [&] { return !window_.findChild<ExportDialog*>() || !label("exportMessage").isEmpty(); });
    rest();
    return readFile(folder_ / name);
  }

  /// With a cache of its own, so that it refines anew.
  std::string exportedByCommand(const QStringList& options) {
    const Variable cache("XDG_CACHE_HOME", folder_ / "other-cache");
    const QStringList arguments{"export",
                                fromPath(model()),
                                "--scheme",
                                "q4_0",
                                "--force",
                                "--calibration",
                                fromPath(document_.preparation().calibration),
                                "-o",
                                fromPath(folder_ / "command.gguf")};
    QProcess command;
    command.start(QApplication::applicationDirPath() + "/quantscope-cli", arguments + options);
    EXPECT_TRUE(command.waitForFinished());
    EXPECT_EQ(command.exitCode(), 0) << command.readAllStandardError().toStdString();
    return readFile(folder_ / "command.gguf");
  }

  /// In percent.
  int expectedGain() {
    waitUntil([&] { return find("expectedGain").isVisible(); });
    return label("expectedGain").section(' ', -1).chopped(1).toInt();
  }

  QString copiedCommand() {
    press("Ctrl+Shift+C");
    return QApplication::clipboard()->text();
  }
};

TEST_F(Refining, EveryViewFollowsButAStaysAndThereIsAWayBack) {
  setScheme("int4:search");
  openCalibration();
  clickRow(static_cast<int>(matrix()));
  const double plain = measured();
  const QString plainText = header().value();
  const double plainError = errorOfMatrix();
  const std::string plainCodes = shownCodes();
  click(find("pin"));
  EXPECT_THAT(copiedCommand(), Says("--rounding nearest"));

  EXPECT_LT(refine(), 0.7 * plain);
  EXPECT_THAT(find<Banner>().message(), Says("Refined 14 tensors"));
  EXPECT_THAT(label("refinedSummary"), Says(header().value() + ", plain rounding " + plainText));
  EXPECT_EQ(schemeOfMatrix(), "int4:search ✓");
  EXPECT_GT(errorOfMatrix(), plainError);
  EXPECT_THAT(label("feedback"), Says("err more than with plain rounding"));
  EXPECT_NE(shownCodes(), plainCodes);
  EXPECT_THAT(copiedCommand(), Not(Says("--rounding")));

  choose(find("device"), "CPU");  // A new quantizer, on which both are measured again.
  rest();
  EXPECT_LT(measured(), 0.7 * plain);
  EXPECT_THAT(header().detail(), Says("A " + plainText));
  EXPECT_EQ(document_.pinned().refinedCount(), 0);

  click(find("roundPlainly"));
  settle();
  EXPECT_EQ(measured(), plain);
  EXPECT_EQ(schemeOfMatrix(), "int4:search");
  EXPECT_EQ(shownCodes(), plainCodes);
  EXPECT_FALSE(find("refinedSummary").isVisible());
}

TEST_F(Refining, ThePreviewTellsTheGainToExpectAndNeverWaitsForIt) {
  setScheme("int4:search");
  measured();
  EXPECT_FALSE(find("expectedGain").isVisible());
  steer("hold_gains");
  openCalibration();
  waitUntil([&] { return countOf("gains") == 1; });
  setScheme("int5:search");
  const double plain = measured();
  EXPECT_FALSE(find("expectedGain").isVisible());

  remove(folder_ / "hold_gains");
  EXPECT_EQ(expectedGain(), 80);  // The stand-in expects to leave 19%.
  EXPECT_EQ(results().refinedCount(), 0);
  EXPECT_EQ(countOf("hessians"), 0);
  const std::ptrdiff_t estimates = countOf("gains");
  EXPECT_LT(refine(), plain / 2);
  EXPECT_FALSE(find("expectedGain").isVisible());

  setScheme("f16");
  rest();
  EXPECT_FALSE(find("expectedGain").isVisible());
  open(model());
  setScheme("int3");
  openCalibration();
  EXPECT_GT(expectedGain(), 80);  // Refining searches for the scales too.
  EXPECT_EQ(countOf("gains"), estimates);
}

TEST_F(Refining, AHighEffortReplacesTheNormalOneAndIsInTheCommand) {
  steer("tunes");  // Under so even a Hessian, descents find nothing to change.
  openCalibration();
  pickItem(find("target"), "gguf");
  rest();
  refine();
  EXPECT_THAT(copiedCommand(), Not(Says("--effort")));
  const std::string normal = exported("normal.gguf", true);

  chooseInMenu("Refine with high effort");
  rest();
  EXPECT_EQ(results().refinedCount(), 0);
  EXPECT_THAT(copiedCommand(), Not(Says("--effort")));
  const std::string high = exported("high.gguf", true);
  EXPECT_THAT(label("refinedSummary"), Says("with high effort"));
  EXPECT_THAT(copiedCommand(), Says("--effort high"));
  EXPECT_FALSE(high == normal);
  EXPECT_TRUE(exportedByCommand({"--effort", "high"}) == high);
}

TEST_F(Refining, RefinedCodesComeBackWithTheProjectEachAtItsEffort) {
  const auto figureOfA = [&] { return meter().readings().pinned->quality.divergence; };
  const auto figure = [&] { return meter().readings().current->quality.divergence; };
  steer("tunes");
  window_.start(model());
  rest();
  openCalibration();
  refine();
  const double normal = figure();
  click(find("pin"));
  chooseInMenu("Refine with high effort");
  rest();
  const double plain = measured();
  refine();
  const double high = figure();
  ASSERT_LT(high, normal);

  const auto hessians = countOf("hessian");
  const auto reopen = [&] {
    open({});
    open(model());
    rest();
    return measured();
  };
  bool showedAnotherA = false;
  const auto watch = QObject::connect(&meter(), &QualityMeter::changed, [&] {
    showedAnotherA |= meter().readings().pinned && figureOfA() != normal;
  });
  reopen();
  QObject::disconnect(watch);
  EXPECT_FALSE(showedAnotherA);
  EXPECT_EQ(figure(), high);
  EXPECT_EQ(figureOfA(), normal);
  EXPECT_EQ(find<QAbstractButton>("pin").text(), "Unpin A: int4 ✓");
  EXPECT_EQ(countOf("hessian"), hessians);

  remove_all(folder_ / "cache/quantscope/refined");
  EXPECT_EQ(reopen(), plain);
  EXPECT_EQ(figureOfA(), figure());
  EXPECT_EQ(find<QAbstractButton>("pin").text(), "Unpin A: int4");
  EXPECT_THAT(find<Banner>().message(), Says("no refined codes"));
}

TEST_F(Refining, TheMenusExportCommandWritesWhatExportDoes) {
  const auto copied = [&] {
    openMenu("Recipe");
    clickEntry("Copy export command");
    return QApplication::clipboard()->text();
  };
  copied();
  EXPECT_THAT(find<Banner>().message(), Says("where it will run"));
  openCalibration();
  Preparation preparation = document_.preparation();
  preparation.target = "gguf";
  document_.setPreparation(preparation, "preset", PresetName{"Q4_K_S"});
  rest();
  EXPECT_THAT(copiedCommand(), Says("--recipe Q4_K_S")) << "a preset needs no file";
  const QString command = copied();
  EXPECT_THAT(command, Says("/model-Q4_K_S.gguf"));
  const QString elsewhere = command.section(" -o ", 0, 0) + " -o " + fromPath(folder_ / "a.gguf");
  // NOLINTNEXTLINE(bugprone-command-processor): the command is meant for a shell.
  ASSERT_EQ(std::system(qPrintable(QApplication::applicationDirPath() + '/' + elsewhere +
                                   " >/dev/null 2>&1")),
            0);
  EXPECT_TRUE(readFile(folder_ / "a.gguf") == exported("b.gguf", true));
}

TEST_F(Refining, ABudgetOfDivergenceHoldsForTheRefinedModelUnlessThatIsDeclined) {
  const auto plan = [&] {
    showPage("Budget");
    waitUntil([&] { return find("budgetSlider").isEnabled(); });
    type(find("budgetSize"), "0.001 KL");
    runUntil([&] { return find("contestants").isVisible(); });
    return measured();
  };
  openCalibration();
  EXPECT_GT(plan(), 0.001);
  EXPECT_EQ(find<FigureReadout>("planLoss").detail(), "once refined");
  const std::int64_t bytes = results().totals()->bytes;
  const std::ptrdiff_t hessians = countOf("hessian");
  EXPECT_LE(refine(), 0.001);
  EXPECT_THAT(label("contestFigures"), Says(header().value()));
  EXPECT_EQ(countOf("hessian"), hessians);

  showPage("Layers");
  click(find("roundPlainly"));
  EXPECT_LE(plan(), 0.001);
  EXPECT_EQ(find<FigureReadout>("planLoss").detail(), "");
  EXPECT_GT(results().totals()->bytes, bytes);
}

TEST_F(Refining, NoFinishedWorkIsLost) {
  openCalibration();
  measured();
  steer("hold_hessians");
  click(find("refine"));
  QWidget& strip = find("refining");
  waitUntil([&] { return strip.isVisible() && countOf("hessian") == 1; });
  waitUntil(
      [&] { return !QDir(fromPath(folder_ / "cache/quantscope/refined"), "*.refined").isEmpty(); });
  click(child(strip, "stop"));
  waitUntil([&] { return child(strip, "resume").isVisible(); });
  EXPECT_EQ(results().refinedCount(), 0);

  click(child(strip, "resume"));
  waitUntil([&] { return countOf("hessian") == 2; });
  setScheme("int3");
  EXPECT_EQ(meter().state(), State::Paused);
  remove(folder_ / "hold_hessians");
  refined();
  EXPECT_EQ(results().refinedCount(), 0);
  setScheme("int4");
  const double whole = measured();
  EXPECT_EQ(results().refinedCount(), 14);
  EXPECT_EQ(countOf("hessian"), 14);

  clickRow(static_cast<int>(matrix()));
  giveScheme("int3");
  EXPECT_EQ(results().refinedCount(), 13);
  EXPECT_THAT(label("refinedSummary"), Not(Says("plain rounding")));
  refine();
  EXPECT_EQ(schemeOfMatrix(), "int3 ✓");
  EXPECT_EQ(countOf("hessian"), 15);
  press("Ctrl+Z");
  settle();
  EXPECT_EQ(measured(), whole);

  open(model());  // As after a restart, only the disk has them now.
  openCalibration();
  EXPECT_EQ(results().refinedCount(), 0);
  EXPECT_EQ(refine(), whole);
  EXPECT_EQ(countOf("hessian"), 15);
}

TEST_F(Refining, TheNoteOnAnIdleCalibrationGoesWhileTensorsAreRefined) {
  openCalibration();
  EXPECT_THAT(label("idleCalibration"), Says("Without error feedback"));
  refine();
  EXPECT_FALSE(find("idleCalibration").isVisible());
  click(find("roundPlainly"));
  settle();
  EXPECT_TRUE(find("idleCalibration").isVisible());
}

TEST_F(Refining, WhatMeasuresWorseIsNotTaken) {
  remove(folder_ / "alike");
  setScheme("int4:search");
  openCalibration();
  const double plain = measured();
  EXPECT_EQ(refine(), plain);
  EXPECT_THAT(find<Banner>().message(), Says("so all is rounded plainly"));
  EXPECT_FALSE(find("expectedGain").isVisible());
  EXPECT_EQ(results().refinedCount(), 0);
}

TEST_F(Refining, WithoutACalibrationItOffersOne) {
  measured();
  click(find("refine"));
  click(child(dialogOf<QMessageBox>(window_), "calibrateAndRefine"));
  waitUntil([&] { return find<Banner>().isVisible(); });
  EXPECT_THAT(find<Banner>().message(), Says("has no gradients"));
  openCalibration();  // The wish has ended with the failure.
  rest();
  EXPECT_EQ(countOf("hessians"), 0);
}

TEST_F(Refining, TheExportHasTheShownBytesAndEqualsTheCommands) {
  openCalibration();
  pickItem(find("target"), "gguf");
  rest();
  clickRow(static_cast<int>(matrix()));
  const std::string plainCodes = shownCodes();
  const std::string first = exported("first.gguf", true);
  ASSERT_EQ(schemeOfMatrix(), "q4_0 ✓");
  EXPECT_NE(first.find(shownCodes()), std::string::npos);
  EXPECT_EQ(first.find(plainCodes), std::string::npos);

  const std::string plain = exported("plain.gguf", false);
  EXPECT_NE(plain.find(plainCodes), std::string::npos);
  const std::ptrdiff_t evaluations = countOf("evaluate");
  EXPECT_TRUE(exported("again.gguf", true) == first);
  EXPECT_EQ(countOf("evaluate"), evaluations);

  EXPECT_TRUE(exportedByCommand({}) == first);
  EXPECT_TRUE(exportedByCommand({"--rounding", "nearest"}) == plain);

  pickItem(find("target"), "Any");
  rest();
  EXPECT_TRUE(exported("untargeted.gguf", true) == first);
}

}  // namespace
}  // namespace quantscope::test
