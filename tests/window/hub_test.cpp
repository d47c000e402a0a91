// Opening by name, against tests/interop/mock_hub.py on loopback.

#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QProcess>
#include <QProgressBar>
#include <QPushButton>

#include "app/window/hub_dialog.h"
#include "tests/support/files.h"
#include "tests/support/variable.h"
#include "tests/window/window_fixture.h"

namespace quantscope::test {
namespace {

class ByName : public WindowTest {
 protected:
  ByName() {
    create_directory(folder_ / "served");
    copy_file(dataPath("samples/safetensors/transformer_f32.safetensors"),
              folder_ / "served/model.safetensors");
  }

  ~ByName() override {
    mock_.closeWriteChannel();
    mock_.waitForFinished();
  }

  /// The `stalled` files stop halfway the first time.
  void serve(const QStringList& stalled = {}) {
    const QStringList arguments{dataPath("../interop/mock_hub.py").c_str(),
                                (folder_ / "served").c_str()};
    mock_.start("python3", arguments + stalled);
    waitUntil([&] { return mock_.canReadLine() || mock_.state() == QProcess::NotRunning; });
    const std::string address = mock_.readLine().trimmed().toStdString();
    if (address.empty()) throw std::runtime_error("the mock of the Hub has not started");
    endpoint_.emplace("HF_ENDPOINT", address);
    online_.emplace("HF_HUB_OFFLINE", std::nullopt);
  }

  void waitForState(const QString& part) {
    waitUntil([&] { return find<QLabel>("hubState").text().contains(part); });
  }

  const TemporaryFolder folder_;
  const Variable settings_[4]{{"HF_HUB_CACHE", folder_ / "cache"},
                              {"HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"},
                              {"TRANSFORMERS_OFFLINE", std::nullopt},
                              {"no_proxy", "*"}};
  std::optional<Variable> endpoint_;
  std::optional<Variable> online_;
  QProcess mock_;
};

TEST_F(ByName, AModelComesAfterItsSizeIsAgreedAndIsThenListed) {
  serve({"model.safetensors"});
  window_.start("some-org/Tiny");
  auto& dialog = dialogOf<HubDialog>(window_);
  auto& proceed = find<QPushButton>("hubProceed");
  EXPECT_EQ(proceed.text(), "Look up");
  click(proceed);
  waitForState("some-org/Tiny needs 1 file, ");
  EXPECT_FALSE(exists(folder_ / "cache"));

  click(proceed);
  waitUntil([&] {
    return child<QProgressBar>(dialog).value() > 400 && child(dialog, "stop").isVisible();
  });
  click(child(dialog, "stop"));
  waitForState("Stopped");
  click(proceed);
  waitUntil([&] { return window_.windowTitle().contains("some-org/Tiny"); });

  window_.start(std::nullopt);
  settle();
  QMenu& menu = *find<QPushButton>("hub").menu();
  menu.popup({});
  EXPECT_EQ(menu.actions().front()->objectName(), "openByName");
  clickEntry("some-org/Tiny");
  settle();
  EXPECT_THAT(window_.windowTitle(), Says("some-org/Tiny"));
}

TEST_F(ByName, FailuresShowInTheDialogAndAnotherNameNeedsItsOwnLook) {
  serve();
  openMenu("File");
  clickEntry("Open by name…");
  dialogOf<HubDialog>(window_);
  type(find("hubName"), "some-org/Other");
  waitForState("answers 404");
  type(find("hubName"), "<b>typo</b>");
  waitForState("<b>typo</b>: is neither a file");
  type(find("hubName"), "some-org/Tiny");
  waitForState("needs 1 file");
  type(find("hubName"), "some-org/Tiny2", false);
  EXPECT_EQ(find<QPushButton>("hubProceed").text(), "Look up");
  EXPECT_FALSE(exists(folder_ / "cache"));
}

}  // namespace
}  // namespace quantscope::test
