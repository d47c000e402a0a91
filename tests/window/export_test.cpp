#include <QAbstractItemView>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>

#include <QMessageBox>
#include <csignal>
#include <thread>
#include "app/window/export_dialog.h"
#include "app/window/stop_signals.h"
#include "engine/session/open_model.h"
#include "tests/engine/targets/gguf/decoder_folder.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"
#include "widgets/share/deviation_table.h"

namespace quantscope::test {
namespace {

class Exporting : public WindowTest {
 protected:
  void openDialog(const std::filesystem::path& path) {
    waitUntil([&] { return window_.findChild<ExportDialog*>() == nullptr; });
    click(find("export"));
    type(find("path"), fromPath(path), false);
    awaitSize();
  }

  void awaitSize() {
    waitUntil([&] { return find("write").isEnabled(); });
  }

  /// Waits for the dialog to close or to say something, and returns what it says.
  QString outcome() {
    QString message;
    waitUntil([&] {
      const auto* label = window_.findChild<QLabel*>("exportMessage");
      message = label ? label->text() : QString();
      return !label || !message.isEmpty();
    });
    return message;
  }

  /// Takes the nearest scheme if that is offered, and waits for the size.
  void pickFormat(const QString& name) {
    pickItem(find("format"), name);
    if (find("nearest").isVisible()) click(find("nearest"));
    awaitSize();
  }

  /// Exports, and expects the size that the dialog showed. Returns what was written.
  std::filesystem::path writeAsPromised() {
    const QString promised = find<FigureReadout>("fileSize").detail();
    std::filesystem::path path = toPath(find<QLineEdit>("path").text());
    click(find("write"));
    EXPECT_EQ(outcome(), "");
    std::uintmax_t bytes = is_directory(path) ? 0 : file_size(path);
    if (is_directory(path)) {
      for (const auto& file : std::filesystem::directory_iterator(path)) bytes += file.file_size();
    }
    EXPECT_EQ(promised, countText(static_cast<std::int64_t>(bytes), "byte"));
    EXPECT_THAT(find<QLabel>("notice").text(), Says(fromPath(path.filename())));
    return path;
  }

  QString deviation(int row, int column) const {
    return find<QAbstractItemView>("deviations").model()->index(row, column).data().toString();
  }

  TemporaryFolder folder_;
};

TEST_F(Exporting, ShowsTheExactSizeOfOurContainersFirst) {
  openFormula();
  setScheme("kbit3");
  for (const auto& [format, name] :
       {std::pair{"safetensors", "out.safetensors"}, {"hdf5", "out.h5"}}) {
    openDialog(folder_ / "out.safetensors");
    pickFormat(format);
    EXPECT_EQ(writeAsPromised(), folder_ / name);
    EXPECT_EQ(openModel(folder_ / name)->tensors()[kLayer1].packed->scheme, parseScheme("kbit3"));
  }
}

TEST_F(Exporting, KnowsTheSizeOfATrellisWithoutSearchingIt) {
  start({{"layer.weight", {128, 128}}});
  settle();
  setScheme("trellis5");
  openDialog(folder_ / "out.safetensors");
  EXPECT_THAT(find<QLabel>("exportFacts").text(), Says("SQNR about"));
  writeAsPromised();
}

TEST_F(Exporting, ShowsTheExactSizeOfFilesAndFoldersForRuntimes) {
  struct Case {
    const char* sample;
    const char* format;
    const char* written;
  };
  for (const Case& each : {Case{"gguf/f16.gguf", "gguf", "out.gguf"},
                           {"keras/trained.keras", "uniq", "out.uniq"},
                           {"xgboost/regressor.json", "xgboost", "out.json"},
                           {"safetensors/sharded", "simulated", "out"}}) {
    SCOPED_TRACE(each.format);
    open(dataPath("samples") / each.sample);
    openDialog(folder_ / "out.safetensors");
    pickFormat(each.format);
    EXPECT_EQ(writeAsPromised(), folder_ / each.written);
  }
  EXPECT_TRUE(is_directory(folder_ / "out"));
}

TEST_F(Exporting, MeasuresAgainWhereTheNameDecidesWhatIsWritten) {
  open(dataPath("samples/xgboost/regressor.ubj"));
  openDialog(folder_ / "out.safetensors");
  pickFormat("xgboost");
  type(find("path"), fromPath(folder_ / "out.json"), false);
  awaitSize();
  EXPECT_THAT(readFile(writeAsPromised()), testing::StartsWith("{\""));
}

TEST_F(Exporting, RecoversFromANameThatTheFormatRefuses) {
  open(dataPath("samples/keras/model.keras"));
  openDialog(folder_ / "out.safetensors");
  pickFormat("simulated");
  EXPECT_EQ(find<QLineEdit>("path").text(), fromPath(folder_ / "out.keras"));

  type(find("path"), fromPath(folder_ / "out.zip"), false);
  EXPECT_THAT(outcome(), Says("would not load it under this name"));
  type(find("path"), fromPath(folder_ / "other.keras"), false);
  awaitSize();
  EXPECT_EQ(writeAsPromised(), folder_ / "other.keras");
}

TEST_F(Exporting, ListsEveryTargetWithItsRuntimesAndStartsWithTheChosenOne) {
  open(dataPath("samples/gguf/f16.gguf"));
  document_.setPreparation({.target = "gguf"});
  settle();
  click(find("export"));
  const auto& formats = find<QComboBox>("format");
  EXPECT_THAT(formats.currentText(), Says("llama.cpp"));
  EXPECT_TRUE(find<QLineEdit>("path").text().endsWith(".gguf"));
  ASSERT_EQ(formats.count(), targetTable().size());
  for (int i = 0; i < formats.count(); ++i) {
    EXPECT_THAT(formats.itemText(i), Says(toQString(targetTable()[i].runtimes)));
  }
}

TEST_F(Exporting, ProposesOnnxForAnOnnxModel) {
  open(dataPath("quantized/onnx/float.onnx"));
  setScheme("int4");
  click(find("export"));
  awaitSize();
  EXPECT_THAT(find<QComboBox>("format").currentText(), Says("ONNX Runtime"));
  EXPECT_TRUE(find<QLineEdit>("path").text().endsWith(".onnx"));
  type(find("path"), fromPath(folder_ / "out.onnx"), false);
  awaitSize();
  EXPECT_EQ(writeAsPromised(), folder_ / "out.onnx");
}

TEST_F(Exporting, ARefusalSaysWhyAndOffersTheNearestScheme) {
  open(dataPath("samples/gguf/f16.gguf"));
  setScheme("int8");
  openDialog(folder_ / "out.safetensors");
  pickItem(find("format"), "uniq");
  EXPECT_THAT(outcome(), testing::AllOf(Says("cannot hold this model"), Says("Keras")));
  EXPECT_FALSE(find("write").isEnabled());

  pickItem(find("format"), "gguf");
  EXPECT_THAT(outcome(), Says("gguf cannot hold int8"));
  EXPECT_THAT(find<QPushButton>("nearest").text(), Says("Use q8_0"));
  click(find("nearest"));
  awaitSize();
  EXPECT_THAT(find<QLabel>("exportFacts").text(), Says("q8_0"));
  EXPECT_EQ(document_.recipe().defaultScheme, parseScheme("int8"));
}

TEST_F(Exporting, ListsFallbacksAndKeptTensorsAndStrictRefusesTheFormer) {
  start({{"bias", {64}}, {"fits.weight", {8, 256}}, {"narrow <b>.weight", {64, 64}}});
  setScheme("q6_k");
  openDialog(folder_ / "out.safetensors");
  EXPECT_EQ(deviation(0, DeviationTable::kTensor), "narrow <b>.weight");
  EXPECT_EQ(deviation(0, DeviationTable::kBecomes), "q6_k → q8_0");
  EXPECT_EQ(deviation(0, DeviationTable::kCost), "+992 B");  // 4096 × (8.5 − 6.5625) bits.
  EXPECT_THAT(deviation(0, DeviationTable::kReason), Says("256"));
  EXPECT_EQ(deviation(1, DeviationTable::kBecomes), "kept as float32");
  EXPECT_EQ(deviation(2, DeviationTable::kTensor), "");

  click(find("strict"));
  EXPECT_THAT(outcome(), Says("no fall-back"));
  EXPECT_FALSE(find("write").isEnabled());
  click(find("strict"));
  writeAsPromised();
}

TEST(ProgressOfAnExport, TellsTheTimeLeft) {
  ProgressStrip strip;
  strip.start("Writing");
  std::int64_t done = 0;
  waitUntil([&] {
    strip.setProgress({++done, 100'000});
    return child<QLabel>(strip).text() != "Writing";
  });
  EXPECT_THAT(child<QLabel>(strip).text().toStdString(),
              testing::MatchesRegex("Writing · .+ left"));
}

TEST_F(Exporting, TheFormatFollowsTheFileName) {
  openFormula();
  openDialog(folder_ / "out.h5");
  EXPECT_THAT(find<QComboBox>("format").currentText(), Says("hdf5"));
}

TEST_F(Exporting, AsksBeforeReplacing) {
  openFormula();
  const auto path = folder_ / "out.safetensors";
  writeFile(path, "precious");
  openDialog(path);
  QTest::keyClick(&find("path"), Qt::Key_Return);
  QTest::keyClick(&find("path"), Qt::Key_Return);
  EXPECT_THAT(outcome(), Says("exists"));
  EXPECT_EQ(readFile(path), "precious");

  click(find("replace"));
  EXPECT_EQ(outcome(), "");
  EXPECT_EQ(openModel(path)->tensors().size(), 5);
}

TEST_F(Exporting, ExplainsAFailureAndStaysOpen) {
  const auto input = folder_ / "model.safetensors";
  copy_file(dataPath("samples/safetensors/transformer_f16.safetensors"), input);
  const std::string original = readFile(input);
  open(input);
  openDialog(folder_ / "missing" / "out.safetensors");
  click(find("write"));
  EXPECT_THAT(outcome(), Says("missing"));

  type(find("path"), fromPath(input));
  click(find("replace"));
  EXPECT_THAT(outcome(), Says(fromPath(input)));
  EXPECT_EQ(readFile(input), original);
}

TEST_F(Exporting, TheWindowWorksMeanwhileAndTellsOfTheEnd) {
  openFormula();
  openDialog(folder_ / "out.safetensors");
  formula_->hold();
  click(find("write"));
  waitUntil([&] { return find("exporting").isVisible(); });
  EXPECT_EQ(QApplication::activeModalWidget(), nullptr);
  showPage("Rules");
  formula_->release();
  EXPECT_EQ(outcome(), "");
  EXPECT_THAT(find<Banner>().message(), Says("Exported out.safetensors"));
  EXPECT_TRUE(find<Banner>().isVisible());
}

TEST_F(Exporting, GoesOnWithItsModelWhenAnotherIsOpened) {
  openFormula();
  openDialog(folder_ / "undisturbed.safetensors");
  const std::string expected = readFile(writeAsPromised());

  openDialog(folder_ / "out.safetensors");
  formula_->hold();
  click(find("write"));
  waitUntil([&] { return find("exporting").isVisible(); });
  document_.open({});
  waitUntil([&] { return results().model()->catalogue().title == "Sample transformer"; });
  formula_->release();
  EXPECT_EQ(outcome(), "");
  EXPECT_TRUE(readFile(folder_ / "out.safetensors") == expected);
}

TEST_F(Exporting, SaysThatFp8IsWeightOnly) {
  DecoderFolder::llama().save(folder_.path());
  open(folder_.path());
  setScheme("fp8_e4m3:row");
  openDialog(folder_ / "out");
  pickFormat("compressed-tensors");
  EXPECT_THAT(find<QLabel>("exportFacts").text(), Says("weight-only"));
}

TEST_F(Exporting, StopLeavesNoFile) {
  openFormula();
  openDialog(folder_ / "out.safetensors");
  formula_->hold();
  click(find("write"));
  QWidget& stop = child(find("exporting"), "stop");
  waitUntil([&] { return stop.isVisible(); });
  click(stop);
  formula_->release();
  EXPECT_THAT(outcome(), Says("Stopped"));
  EXPECT_TRUE(is_empty(folder_.path()));
}

TEST_F(Exporting, ClosingAsksBeforeItStopsTheWriting) {
  openFormula();
  const auto answerClosing = [&](const QString& answer) {
    EXPECT_FALSE(window_.close());
    for (QAbstractButton* button : dialogOf<QMessageBox>(find<ExportDialog>()).buttons()) {
      if (button->text() == answer) return click(*button);
    }
    FAIL() << "no such answer";
  };
  for (const char* answer : {"Stop", "Keep writing"}) {
    openDialog(folder_ / "out.safetensors");
    formula_->hold();
    click(find("write"));
    answerClosing(answer);
    if (answer == QString("Stop")) {
      waitUntil([&] { return window_.findChild<ExportDialog*>() == nullptr; });
    }
    formula_->release();
    EXPECT_EQ(outcome(), "");
    EXPECT_EQ(exists(folder_ / "out.safetensors"), answer != QString("Stop"));
  }
}

TEST(StopSignalsTest, EndAnExportThroughTheEventLoopAndLeaveNoPartialFolder) {
  const TemporaryFolder folder;
  const auto model = std::make_shared<FormulaModel>(FormulaModel::Shapes{{"weight", {64, 64}}});
  int received = 0;
  {
    const StopSignals stopSignals;
    QObject::connect(&stopSignals, &StopSignals::received, [&](int number) { received = number; });
    std::jthread releasing;
    Document document;
    model->hold();
    document.scheduler().submit(
        Queue::Outputs,
        ExportRequest{{withContext(model), {parseChoice("int4")}}, {folder / "out", "simulated"}},
        [](const ExportPlan&) {});
    waitUntil([&] { return !is_empty(folder.path()); });
    std::raise(SIGTERM);
    waitUntil([&] { return received != 0; });
    releasing = std::jthread([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
      model->release();
    });
  }
  EXPECT_EQ(received, SIGTERM);
  EXPECT_TRUE(is_empty(folder.path()));
}

}  // namespace
}  // namespace quantscope::test
