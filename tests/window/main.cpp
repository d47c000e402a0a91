#include <gtest/gtest.h>

#include <QApplication>
#include <QTemporaryDir>

#include "widgets/common/theme.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  qputenv("QT_QPA_PLATFORM", "offscreen");
  const QTemporaryDir settings;  // The user's own stay untouched.
  if (!settings.isValid()) return 1;
  qputenv("XDG_CONFIG_HOME", settings.path().toLocal8Bit());
  const QApplication application(argc, argv);
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  quantscope::applyTheme(false);
  return RUN_ALL_TESTS();
}
