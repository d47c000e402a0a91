// What must be readable at 1366 × 768, and sharp at 200%.

#include <QHeaderView>
#include <QProcess>
#include <QTableView>

#include "tests/engine/calibration/calibration_files.h"
#include "tests/engine/targets/gguf/decoder_folder.h"
#include "tests/window/window_fixture.h"
#include "widgets/bytes/plane_view.h"
#include "widgets/common/readout.h"
#include "widgets/layers/layer_model.h"
#include "widgets/plots/plot.h"

namespace quantscope::test {
namespace {

class SmallScreen : public WindowTest {
 protected:
  SmallScreen() {
    DecoderFolder::llama(11).save(folder_.path());
    open(folder_.path());
  }

  void expectWholeNames() const {
    QApplication::processEvents();
    const QString longest = "model.layers.10.post_attention_layernorm.weight";
    EXPECT_GE(table().columnWidth(columnOf("name")),
              table().fontMetrics().horizontalAdvance(longest) + 12);
    EXPECT_LE(table().horizontalHeader()->length(), table().viewport()->width());
  }

  const TemporaryFolder folder_;
};

TEST_F(SmallScreen, ShowsTheNamesOfLlamaWhole) {
  expectWholeNames();
  click(find("pin"));
  setScheme("q4_k");
  expectWholeNames();
  document_.setPreparation({"gguf"}, "preset", PresetName{"Q2_K"});  // With long fall-backs.
  settle();
  ASSERT_TRUE(document_.target());
  expectWholeNames();
}

TEST_F(SmallScreen, CutsOffNoFigureOfThePinnedSetting) {
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  writeFile(folder_ / "imatrix", asImatrix({{name, std::vector(64, 2.0F)}}));
  click(find("loadImatrix"));
  giveFile(folder_ / "imatrix");
  settle();
  clickRow(static_cast<int>(results().model()->find(name).value()));
  click(find("pin"));
  setScheme("int8");
  ASSERT_THAT(find<FigureReadout>("weighted_error").detail(), Says("A "));
  for (const FigureReadout* shown : window_.findChildren<FigureReadout*>()) {
    if (!shown->isVisible()) continue;
    EXPECT_GE(shown->width(), shown->sizeHint().width()) << qPrintable(shown->objectName());
  }
}

/// The share of 2 × 2 pixels that are not of one colour. Stretching a coarser picture gives none.
double fineDetailOf(QWidget& widget) {
  const QImage image = widget.grab().toImage();
  int fine = 0;
  for (int y = 0; y + 1 < image.height(); y += 2) {
    for (int x = 0; x + 1 < image.width(); x += 2) {
      fine += image.pixel(x, y) != image.pixel(x + 1, y + 1) ? 1 : 0;
    }
  }
  return 4.0 * fine / (image.width() * image.height());
}

using DenseScreen = WindowTest;

/// Qt reads the scale when it starts, so this runs itself and some others in a new process.
TEST_F(DenseScreen, DrawsEveryPixelAndTakesClicksWhereThingsAre) {
  if (window_.devicePixelRatio() != 2) {
    ASSERT_NE(qEnvironmentVariable("QT_SCALE_FACTOR"), "2");
    QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
    environment.insert("QT_SCALE_FACTOR", "2");
    QProcess tests;
    tests.setProcessEnvironment(environment);
    tests.start(QApplication::applicationFilePath(),
                {"--gtest_filter=DenseScreen.*:Explore.FromModelToBitInThreeClicks:"
                 "PackedBytes.ClicksAndKeysPick"});
    ASSERT_TRUE(tests.waitForFinished(-1));
    EXPECT_THAT(tests.readAll().toStdString(), testing::HasSubstr("[  PASSED  ] 3 tests."));
    return;
  }
  openFormula();
  auto& bytes = find<PlaneView>("plane0");
  waitUntil([&] { return bytes.hasVisibleBytes(); });
  EXPECT_EQ(window_.size(), QSize(1366, 768));
  EXPECT_GT(fineDetailOf(*bytes.viewport()), 0.01);
  for (const char* plot : {"sqnrPlot", "errorPlot", "scalePlot"}) {
    EXPECT_GT(fineDetailOf(*find<Plot>(plot).canvasWidget()), 0.01) << plot;
  }
}

}  // namespace
}  // namespace quantscope::test
