#include <gtest/gtest.h>

#include <QApplication>
#include <QTemporaryDir>

#include "tests/window/window_fixture.h"
#include "widgets/common/theme.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  qputenv("QT_QPA_PLATFORM", "offscreen");
  const QTemporaryDir settings;  // The user's own stay untouched.
  if (!settings.isValid()) return 1;
  // A test's second process shares those of the first.
  const QByteArray home =
      qEnvironmentVariable("QUANTSCOPE_TEST_HOME", settings.path()).toLocal8Bit();
  qputenv("XDG_CONFIG_HOME", home);
  qputenv("XDG_DATA_HOME", home);
  qputenv("HF_HUB_OFFLINE", "1");  // Only a test with a mock of the Hub may ask for a model.
  quantscope::test::realPython();
  qunsetenv("QUANTSCOPE_PYTHON");  // So a window finds no runner, unless its test names one.
  const QApplication application(argc, argv);
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  quantscope::applyTheme(false);
  return RUN_ALL_TESTS();
}
