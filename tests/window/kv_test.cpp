#include <QApplication>
#include <QClipboard>
#include <QFileDialog>
#include <QHeaderView>
#include <QLabel>
#include <QLineEdit>

#include "app/window/kv_page.h"
#include "engine/session/open_model.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/bytes/plane_view.h"
#include "widgets/common/banner.h"
#include "widgets/common/heat_table.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"

namespace quantscope::test {
namespace {

class KvCachePage : public WindowTest {
 protected:
  KvCachePage() {
    std::filesystem::copy(dataPath("samples/safetensors/transformer_f32.safetensors"),
                          folder_ / "model.safetensors");
    writeFile(folder_ / "config.json",
              R"({"n_layer": 2, "n_head": 3, "n_embd": 48, "n_positions": 2048})");
    open(folder_.path());
    page_.resize(1110, 620);
    page_.show();
    EXPECT_TRUE(QTest::qWaitForWindowActive(&page_));
    finish();
  }

  QString figureOnPage(const QString& name) const {
    return child<FigureReadout>(page_, name).value();
  }
  QString text(const QString& name) const { return child<QLabel>(page_, name).text(); }

  void finish() {
    QApplication::processEvents();
    waitUntil([this] { return !page_.isBusy(); });
    QApplication::processEvents();
  }

  void openCapture(const std::filesystem::path& path) {
    click(child(page_, "kvOpen"));
    auto& name = child<QLineEdit>(*page_.findChildren<QFileDialog*>().back(), "fileNameEdit");
    name.setText(fromPath(path));
    QTest::keyClick(&name, Qt::Key_Return);
    finish();
  }

  /// A byte of the page in sight, and what PyTorch makes of that element of the keys.
  void expectByte(std::int64_t offset, std::int64_t token, std::int64_t column) {
    const auto golden = openModel(capture_);
    std::byte code{};
    golden->read(*golden->find("torch.1.keys.fp8_e4m3"), token * 48 + column, {&code, 1});
    child<PlaneView>(page_, "kvBytes").textOf(offset);  // Asks for it.
    EXPECT_EQ(child<PlaneView>(page_, "kvBytes").textOf(offset).toInt(nullptr, 16),
              std::to_integer<int>(code));
  }

  QualityMeter meter_{document_, nullptr};
  KvPage page_{document_, meter_};
  TemporaryFolder folder_;
  std::filesystem::path capture_ = dataPath("kv/keys_values_v1.safetensors");
};

TEST_F(KvCachePage, TheSizeFollowsContextAndType) {
  EXPECT_EQ(figureOnPage("kvSize"), "768 KiB");
  EXPECT_EQ(text("kvDescription"), "2 layers × 3 heads of 16.");
  auto& context = child<QLineEdit>(child(page_, "kvContext"));
  type(context, "32k");
  pickItem(child(page_, "kvType"), "fp8_e5m2");
  EXPECT_EQ(figureOnPage("kvSize"), "6.00 MiB");
  EXPECT_EQ(figureOnPage("kvTotal"), bytesText((6 << 20) + results().sizes()->after));
  EXPECT_THAT(text("kvDescription"), Says("at most 2,048 tokens"));
  type(context, "lots");
  EXPECT_EQ(figureOnPage("kvSize"), "–");
  EXPECT_THAT(text("kvDescription"), Says("no context length"));

  openFormula();
  finish();
  EXPECT_THAT(text("kvDescription"), Says("neither a config.json"));
}

TEST_F(KvCachePage, LeadsFromAHeadToItsBytes) {
  openCapture(capture_);
  auto& errors = child<HeatTable>(page_, "kvErrors");
  Task task;
  const KvErrors expected = measureKvErrors(KvCapture(capture_), {}, {DeviceChoice::Cpu}, task);
  EXPECT_EQ(textAt(errors, 1, 4),
            QString::number(*expected.layers[1].keys.heads[2].sqnrDb(), 'f', 1));

  QTest::mouseClick(errors.viewport(), Qt::LeftButton, {},
                    errors.visualRect(errors.model()->index(1, 4)).center());
  QTest::keyClick(&child(page_, "kvPageNumber"), Qt::Key_Up);
  finish();
  QTest::keyClick(&child(page_, "kvBytes"), Qt::Key_Right);
  EXPECT_EQ(text("kvPlace"), "Token 16 in slot 0, head 2, element 1");
  expectByte(48 + 20, 17, 20);

  choose(child(page_, "kvLayout"), "Split");
  finish();
  EXPECT_EQ(text("kvPlace"), "Token 16 in slot 0, head 2, element 1");
  expectByte((16 + 1) * 16 + 4, 17, 20);
  QTest::keyClick(&child(page_, "kvBytes"), Qt::Key_End);
  EXPECT_EQ(text("kvReading"), "No token has been written here.");

  click(child(page_, "kvCopy"));
  const QStringList lines = QApplication::clipboard()->text().split('\n');
  EXPECT_EQ(lines.at(2).split(',').at(2).toFloat(), expected.layers[1].values.scale);

  choose(child(page_, "kvScales"), "Scales of 1");
  finish();
  EXPECT_THAT(text("kvWarnings"), Says("which clips"));
  pickItem(child(page_, "kvType"), "q8_0");
  EXPECT_FALSE(errors.isVisible());
  EXPECT_THAT(text("kvPlaceholder"), Says("do not hold q8_0"));
}

TEST_F(KvCachePage, LabelsAreInTheMiddleOfTheirRowsAndColumns) {
  openCapture(capture_);
  const auto& errors = child<HeatTable>(page_, "kvErrors");
  const auto inkOffset = [](const QImage& section) {
    QRect ink;
    for (int y = 0; y < section.height(); ++y) {
      for (int x = 0; x < section.width(); ++x) {
        if (section.pixel(x, y) != section.pixel(0, 0)) ink |= QRect(x, y, 1, 1);
      }
    }
    return ink.center() - section.rect().center();
  };
  QHeaderView& rows = *errors.verticalHeader();
  QHeaderView& columns = *errors.horizontalHeader();
  EXPECT_NEAR(inkOffset(rows.grab({0, 0, rows.width(), rows.sectionSize(0)}).toImage()).y(), 0, 2);
  EXPECT_NEAR(
      inkOffset(columns.grab({0, 0, columns.sectionSize(0), columns.height()}).toImage()).x(), 0,
      2);
}

TEST_F(KvCachePage, AFileWithoutKeysLeavesTheLastCapture) {
  openCapture(capture_);
  openCapture(folder_ / "model.safetensors");
  EXPECT_THAT(child<Banner>(page_).message(), Says("holds no tensors named layers.N.keys"));
  EXPECT_TRUE(child(page_, "kvErrors").isVisible());
}

}  // namespace
}  // namespace quantscope::test
