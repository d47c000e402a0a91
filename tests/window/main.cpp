#include <gtest/gtest.h>

#include <QApplication>

#include "widgets/common/theme.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  qputenv("QT_QPA_PLATFORM", "offscreen");
  const QApplication application(argc, argv);
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  quantscope::applyTheme(false);
  return RUN_ALL_TESTS();
}
