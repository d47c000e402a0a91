#include <QComboBox>
#include <QLabel>
#include <QLineEdit>

#include "app/window/export_dialog.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/figure.h"
#include "widgets/common/wording.h"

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

  TemporaryFolder folder_;
};

TEST_F(Exporting, ShowsTheExactSizeFirstInEveryFormat) {
  openFormula();
  setScheme("kbit3");
  for (const Target& format : targetTable()) {
    if (format.name != "safetensors" && format.name != "hdf5") continue;
    openDialog(folder_ / "out.safetensors");
    pickItem(find("format"), toQString(format.name));
    awaitSize();
    const QString promised = find<Figure>("fileSize").detail();
    click(find("write"));
    ASSERT_EQ(outcome(), "");

    const auto path = folder_ / ("out" + std::string(format.extension));
    EXPECT_EQ(promised, countText(static_cast<std::int64_t>(file_size(path)), "byte"));
    EXPECT_EQ(openModel(path)->tensors()[kLayer1].packed->scheme, parseScheme("kbit3"));
    EXPECT_THAT(find<QLabel>("notice").text(), Says(fromPath(path.filename())));
  }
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

TEST_F(Exporting, StopLeavesNoFile) {
  openFormula();
  openDialog(folder_ / "out.safetensors");
  formula_->hold();
  click(find("write"));
  QWidget& stop = child(find<ExportDialog>(), "stop");
  waitUntil([&] { return stop.isVisible(); });
  click(stop);
  formula_->release();
  EXPECT_THAT(outcome(), Says("Stopped"));
  EXPECT_TRUE(is_empty(folder_.path()));
}

}  // namespace
}  // namespace quantscope::test
