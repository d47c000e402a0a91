#include <QApplication>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QProcess>
#include <QStatusBar>
#include <QTableView>

#include "engine/session/open_model.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope::test {
namespace {

class Opening : public WindowTest {
 protected:
  void drop(const std::filesystem::path& path) {
    EXPECT_EQ(dropOn(window_, path), Qt::CopyAction);
    settle();
  }

  void openThroughMenu(const char* shortcut, const std::filesystem::path& path) {
    press(shortcut);
    giveFile(path);
    settle();
  }
};

TEST_F(Opening, TheSampleIsLabelledSynthetic) {
  open({});
  EXPECT_TRUE(find("synthetic").isVisible());
  EXPECT_THAT(figure("total/sqnr_db"), Says(" dB"));

  open(dataPath("samples/safetensors/transformer_bf16.safetensors"));
  EXPECT_FALSE(find("synthetic").isVisible());
  EXPECT_THAT(window_.windowTitle(), Says("transformer_bf16"));
}

TEST_F(Opening, TheMenuOpensAFile) {
  const auto index = dataPath("samples/safetensors/sharded/model.safetensors.index.json");
  openThroughMenu("Ctrl+O", index);
  EXPECT_EQ(table().model()->rowCount(), openModel(index)->tensors().size());
}

TEST_F(Opening, TheMenuOpensAFolder) {
  const auto folder = dataPath("samples/safetensors/sharded");
  openThroughMenu("Ctrl+Shift+O", folder);
  EXPECT_EQ(table().model()->rowCount(), openModel(folder)->tensors().size());
}

TEST_F(Opening, ADropOpensAModel) {
  drop(dataPath("samples/safetensors/модель 模型.safetensors"));
  EXPECT_THAT(window_.windowTitle(), Says("модель 模型"));
}

TEST_F(Opening, AFailureShowsInPlaceAndLeavesTheModelUsable) {
  openFormula();
  drop(dataPath("samples/broken/truncated.safetensors"));
  EXPECT_TRUE(find("banner").isVisible());
  EXPECT_THAT(find<Banner>().message(), Says("truncated.safetensors"));

  setScheme("int8");
  EXPECT_EQ(cell(kLayer1, 2), "int8");
  clickRow(kLayer1);
  click(find("dismiss"));
  EXPECT_FALSE(find("banner").isVisible());
  EXPECT_EQ(window_.focusWidget()->objectName(), "layers");
}

TEST_F(Opening, TellsOfAnAdapterThatItMerged) {
  drop(dataPath("cases/adapter_beside_base"));
  EXPECT_THAT(find<Banner>().message(), Says("adapter_model.safetensors is merged"));
}

TEST_F(Opening, SaysWhyPackedCodesAreNotAnalysed) {
  std::string model = readFile(dataPath("quantized/onnx/int4.onnx"));
  model.replace(model.find("block_size"), 10, "block_side");
  const TemporaryFolder folder;
  writeFile(folder / "unknown.onnx", model);
  drop(folder / "unknown.onnx");
  EXPECT_THAT(find<Banner>().message(), Says("MatMulNBits"));
}

TEST_F(Opening, AFailedReadShowsItsCause) {
  start({{"a.weight", {64, 64}}}, true);
  formula_->failFromNowOn();
  formula_->release();
  settle();
  EXPECT_THAT(find<Banner>().message(), Says("the disk has gone"));
  EXPECT_TRUE(child(*window_.statusBar(), "resume").isVisible());
}

TEST_F(Opening, SaysWhichDeviceComputesAndWhy) {
  open(dataPath("samples/safetensors/transformer_f16.safetensors"));
  choose(find("device"), "CPU");
  settle();
  ASSERT_NE(document_.device()->backend, "cuda");
  ASSERT_FALSE(document_.device()->whyCpu.empty());
  const QString label = find<QLabel>("deviceLabel").text();
  EXPECT_THAT(label, Says(toQString(document_.device()->name)));
  EXPECT_THAT(label, Says(toQString(document_.device()->whyCpu).mid(1)));

  choose(find("device"), "GPU");
  settle();
  const bool hasGpu = document_.device()->whyCpu.empty();
  EXPECT_EQ(find("banner").isVisible(), !hasGpu);
  EXPECT_EQ(document_.deviceChoice(), hasGpu ? DeviceChoice::Cuda : DeviceChoice::Cpu);
  EXPECT_TRUE(results().isComplete());
}

TEST_F(Opening, EveryTensorOfTheAwkwardSamplesDrawsFiniteFigures) {
  openFormula();
  click(find("all"));
  for (const auto& file : std::filesystem::directory_iterator(dataPath("samples/awkward"))) {
    if (file.path().extension() != ".safetensors") continue;
    SCOPED_TRACE(file.path());
    open(file.path());
    ASSERT_TRUE(results().isComplete());
    for (int row = 0; row < table().model()->rowCount(); ++row) {
      clickRow(row);
      EXPECT_EQ(document_.selection().tensor(), row);
      window_.repaint();
      for (const char* name :
           {"totalBits", "total/sqnr_db", "sqnr_db", "mse", "cosine_similarity", "p99"}) {
        EXPECT_THAT(figure(name), testing::Not(testing::AnyOf(Says("nan"), Says("inf")))) << name;
      }
    }
  }
}

TEST_F(Opening, FitsASmallScreenInBothThemes) {
  openFormula();
  EXPECT_LE(window_.minimumSizeHint().width(), 1200);
  EXPECT_LE(window_.minimumSizeHint().height(), 700);
  const auto plotBackground = [this] {
    QApplication::processEvents();
    QApplication::processEvents();
    const QImage plot = find("errorPlot").grab().toImage();
    return plot.pixelColor(plot.width() - 1, plot.height() - 1).lightness();
  };
  press("Ctrl+D");
  EXPECT_LT(plotBackground(), 64);
  press("Ctrl+D");
  EXPECT_GT(plotBackground(), 192);
}

struct OpeningOutcome {
  int status;
  QString text;
};

OpeningOutcome runWithoutDisplay(const QStringList& arguments) {
  QProcess process;
  QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
  for (const char* name : {"DISPLAY", "WAYLAND_DISPLAY"}) environment.remove(name);
  environment.insert("QT_QPA_PLATFORM", "none");
  process.setProcessEnvironment(environment);
  process.setProcessChannelMode(QProcess::MergedChannels);
  process.start(QApplication::applicationDirPath() + "/quantscope", arguments);
  EXPECT_TRUE(process.waitForFinished());
  EXPECT_EQ(process.exitStatus(), QProcess::NormalExit);
  return {process.exitCode(), process.readAll()};
}

TEST(WindowProgram, NeedsNoDisplayToExplainItself) {
  using testing::FieldsAre;
  EXPECT_THAT(runWithoutDisplay({"--help"}), FieldsAre(0, Says("Usage: quantscope [MODEL")));
  EXPECT_THAT(runWithoutDisplay({"--version"}), FieldsAre(0, Says("quantscope ")));
  EXPECT_THAT(runWithoutDisplay({"--what"}), FieldsAre(2, Says("unknown option --what")));
  EXPECT_THAT(runWithoutDisplay({"a", "b"}), FieldsAre(2, Says("one model")));
  EXPECT_THAT(runWithoutDisplay({}), FieldsAre(1, Says("quantscope-cli")));
}

}  // namespace
}  // namespace quantscope::test
