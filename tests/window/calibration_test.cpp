// Calibrating, the shares that it predicts, and plans that are measured.

#include <QFileDialog>
#include <QHeaderView>
#include <QMessageBox>
#include <QPlainTextEdit>
#include <QSlider>

#include "engine/calibration/imatrix.h"
#include "tests/window/quality_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"

namespace quantscope::test {
namespace {

class Calibrating : public StandInTest {
 protected:
  void showBudget() {
    showPage("Budget");
    waitUntil([&] { return find("budgetSlider").isEnabled() && figure("planLoss") != "–"; });
  }

  void waitForContest() {
    waitUntil([&] {
      return find("contestants").isVisible() || child(find("planContest"), "resume").isVisible() ||
             find("budgetWarning").isVisible();
    });
    ASSERT_TRUE(find("contestants").isVisible())
        << qPrintable(label("contestVerdict") + label("budgetWarning"));
    measured();
  }
};

TEST_F(Calibrating, CanBeStoppedOrFailAndThenTheFigureFollowsAgain) {
  openDecoder();
  const double fourBits = measured();
  steer("hold");
  click(find("calibrate"));
  QWidget& stop = child(find("calibrating"), "stop");
  waitUntil([&] { return stop.isVisible() && countOf("calibrate") == 1; });
  EXPECT_FALSE(find("calibrate").isEnabled());
  setScheme("int3");
  EXPECT_EQ(meter().state(), State::Paused);
  click(stop);
  waitUntil([&] { return find("calibrate").isEnabled(); });
  letGo();
  EXPECT_GT(measured(), fourBits);

  click(find("calibrate"));
  waitUntil([&] { return find<Banner>().isVisible(); });
  EXPECT_THAT(find<Banner>().message(), Says("has no gradients"));
  EXPECT_TRUE(document_.preparation().calibration.empty());
  EXPECT_TRUE(find("calibrate").isEnabled());
}

TEST_F(Calibrating, RefusesTheScoredText) {
  openDecoder();
  measured();
  writeFile(folder_ / "book.txt", "Some text.");
  showPage("Quality");
  click(find("scoredInput"));
  giveFile(folder_ / "book.txt");
  measured();
  chooseInMenu("Calibrate on a file");
  giveFile(folder_ / "book.txt");
  EXPECT_THAT(find<Banner>().message(), Says("book.txt: is what the quality is measured on"));
  EXPECT_EQ(countOf("calibrate"), 0);
}

TEST_F(Calibrating, WithoutLiveMeasuringAModelOfPicturesStillAsksForAFolder) {
  openDecoder();
  click(find("live"));
  steer("pictures");
  steer("model/preprocessor_config.json", "{}");
  open(model());
  ASSERT_FALSE(meter().network());
  click(find("calibrate"));
  waitUntil([&] { return window_.findChild<QFileDialog*>() != nullptr; });
  EXPECT_EQ(dialogOf<QFileDialog>(window_).windowTitle(), "Calibrate on a folder of pictures");
  create_directory(folder_ / "photos");
  giveFile(folder_ / "photos");
  waitUntil([&] { return countOf("calibrate") == 1; });
}

TEST_F(Calibrating, WithoutLiveMeasuringARuinousPlanIsWarnedOfUntilItIsMeasured) {
  openDecoder();
  click(find("live"));
  showBudget();
  QTest::keyClick(&find("budgetSlider"), Qt::Key_Home);
  rest();
  ASSERT_THAT(label("contestVerdict"), Says("was not run")) << qPrintable(figure("planLoss"));
  press("F5");
  waitUntil([&] { return find("contestants").isVisible(); });
  EXPECT_THAT(label("contestVerdict"), testing::Not(Says("was not run")));
}

TEST_F(Calibrating, EveryViewShowsTheShares) {
  openDecoder();
  openCalibration();
  const std::size_t matrix = results().model()->find(kMatrix).value();
  const double share = *results().result(matrix)->predictedKl / *results().totals()->predictedKl;
  const QString text = QString::number(100 * share, 'f', 1) + '%';
  ASSERT_GT(share, 0.5);
  EXPECT_EQ(cell(static_cast<int>(matrix), columnOf("predicted_kl")), text);
  EXPECT_LE(table().horizontalHeader()->length(), table().viewport()->width());

  clickHeader(columnOf("predicted_kl"));
  clickRow(0);
  document_.setPreparation({.target = "gguf", .calibration = document_.preparation().calibration});
  settle();
  EXPECT_TRUE(table().viewport()->rect().intersects(table().visualRect(table().currentIndex())));
  press("Ctrl+Z");
  settle();

  showPage("Findings");
  EXPECT_EQ(showFindings().front().tensor, matrix);
  EXPECT_THAT(findings().item(0)->text(), Says(text));
  clickCell(matrix);
  waitUntil([&] { return map().note() == "worst " + text; });

  showPage("Sweep");
  const auto& grid = find<QTableView>("sweepGrid");
  const auto cells = [&] {
    QStringList all;
    for (int row = 0; row < grid.model()->rowCount(); ++row) {
      for (int column = 0; column < grid.model()->columnCount(); ++column) {
        all << grid.model()->index(row, column).data().toString();
      }
    }
    return all;
  };
  waitUntil([&] { return !cells().contains("…"); });
  EXPECT_THAT(cells(), testing::Contains(text));

  press("Ctrl+Z");
  settle();
  EXPECT_TRUE(table().isColumnHidden(columnOf("predicted_kl")));
}

TEST_F(Calibrating, ItIsSavedWholeAndAsImportance) {
  openDecoder();
  openCalibration();
  chooseInMenu("Save the calibration");
  giveFile(folder_ / "copy.safetensors");
  waitUntil([&] { return label("notice") == "Saved copy.safetensors"; });
  EXPECT_EQ(readFile(folder_ / "copy.safetensors"), readFile(folder_ / "calibration.safetensors"));

  chooseInMenu("Save the importance");
  giveFile(folder_ / "imatrix.gguf");
  waitUntil([&] { return label("notice") == "Saved imatrix.gguf"; });
  EXPECT_THAT(readImatrix(folder_ / "imatrix.gguf"),
              testing::Contains(testing::Field(&ImatrixEntry::name, "blk.0.ffn_up.weight")));
}

TEST_F(Calibrating, APlanIsMeasuredBesideItsRivalsAndNeverLosesToThem) {
  openDecoder();
  showBudget();
  EXPECT_TRUE(find("calibrateForPlans").isVisible());
  const Recipe before = document_.recipe();
  type(find("budgetSize"), "5 bits");
  waitForContest();
  const QStringList figures = label("contestFigures").split('\n');
  ASSERT_GE(figures.size(), 2);
  EXPECT_THAT(figures.front(), Says(header().value()));
  for (const QString& rival : figures) {
    EXPECT_LE(header().value().toDouble(), rival.section(' ', 0, 0).toDouble());
  }
  EXPECT_LE(results().totals()->bitsPerWeight, 5);
  find("budgetSlider").setFocus();
  press("Ctrl+Z");
  EXPECT_EQ(document_.recipe(), before);
  EXPECT_FALSE(find("contestants").isVisible());
}

TEST_F(Calibrating, ABudgetOfDivergenceHoldsWhenItIsMeasured) {
  openDecoder();
  openCalibration();
  showBudget();
  EXPECT_FALSE(find("calibrateForPlans").isVisible());
  EXPECT_EQ(find<FigureReadout>("planLoss").caption(), "Predicted KL");
  type(find("budgetSize"), "0.002 KL");
  waitForContest();
  EXPECT_LE(errorOfMatrix(), 0.002);
  EXPECT_LT(results().totals()->bitsPerWeight, 8);

  openFormula();
  showBudget();
  type(find("budgetSize"), "0.002 KL");
  EXPECT_THAT(label("budgetWarning"), Says("needs a model that runs"));
}

using RealRunner = MeasuringTest;

TEST_F(RealRunner, MeasuresAnswersCalibratesAndRefinesATinyModel) {
  if (!realPython()) GTEST_SKIP() << "QUANTSCOPE_PYTHON is not set, as ./run test sets it";
  const Variable python("QUANTSCOPE_PYTHON", realPython());
  const TemporaryFolder folder;
  const Variable cache("XDG_CACHE_HOME", folder / "cache");
  DecoderFolder decoder = DecoderFolder::llama(2);
  decoder.config["max_position_embeddings"] = "64";
  decoder.bpe["vocab"] = R"({"a": 0, "e": 1, "t": 2, "o": 3, "n": 4, "i": 5, "s": 6, "</s>": 7})";
  decoder.bpe["merges"] = "[]";
  decoder.tokenizer = {{"added_tokens", "[]"}};
  decoder.otherFiles["tokenizer_config.json"] =
      R"({"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"})";
  decoder.save(folder.path());
  open(folder.path());
  const double fourBits = measured();
  setScheme("int8");
  EXPECT_LT(measured(), fourBits / 10);
  EXPECT_GT(shownTokens().tokenCount(), 500);
  type(find("prompt"), "a note");
  waitUntil([&] { return label("answerNote") != "Answering…"; });
  EXPECT_THAT(label("answerNote"), testing::AnyOf("The same answer", Says("differs")));

  click(find("live"));  // So that no runner starts only to measure.
  click(find("refine"));
  click(child(dialogOf<QMessageBox>(window_), "calibrateAndRefine"));
  waitUntil([&] { return find<Banner>().isVisible(); });
  EXPECT_THAT(find<Banner>().message(), Says("Calibrated "));
  waitUntil([&] { return !find<Banner>().message().startsWith("Calibrated "); });
  EXPECT_THAT(find<Banner>().message(),
              testing::AnyOf(Says("Refined "), Says("all is rounded plainly")));
  settle();
  EXPECT_GT(results().totals()->predictedKl.value_or(0), 0);
  EXPECT_TRUE(exists(document_.preparation().calibration));
}

}  // namespace
}  // namespace quantscope::test
