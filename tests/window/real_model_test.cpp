// Runs the window on any model, as on a machine with a GPU:
//   QUANTSCOPE_TEST_MODEL   the model; the sample when unset
//   QUANTSCOPE_REQUIRE_GPU  fail unless the CUDA back end computes
//   QUANTSCOPE_SCREENSHOTS  a folder for a picture of each step

#include <QDir>
#include <QElapsedTimer>
#include <QLabel>
#include <iostream>

#include "tests/window/window_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"

namespace quantscope::test {
namespace {

class RealModel : public WindowTest {
 protected:
  /// Makes a change, checks that every layer follows, and returns each layer's squared error.
  std::vector<double> step(const QString& scheme, const std::function<void()>& change) {
    QElapsedTimer timer;
    timer.start();
    change();
    settle();
    if (!results().isComplete()) throw std::runtime_error(find<Banner>().message().toStdString());
    std::cout << qPrintable(QString("%1: %2, %3, shown after %4 ms\n")
                                .arg(scheme, figure("totalSize"), figure("total/sqnr_db"))
                                .arg(timer.elapsed()));

    std::vector<double> errors;
    for (std::size_t tensor = 0; tensor < results().size(); ++tensor) {
      if (!results().isQuantized(tensor)) continue;
      const int row = static_cast<int>(tensor);
      EXPECT_EQ(cell(row, columnOf("scheme")), scheme);
      EXPECT_EQ(cell(row, columnOf("sqnr_db")), sqnrText(statistics(tensor)));
      errors.push_back(statistics(tensor).errorSquares);
    }
    save(scheme);
    return errors;
  }

  void save(QString name) {
    const QString folder = qEnvironmentVariable("QUANTSCOPE_SCREENSHOTS");
    if (folder.isEmpty()) return;
    QTest::qWait(300);  // For the pages that the first painting asks for.
    ASSERT_TRUE(QDir().mkpath(folder));
    EXPECT_TRUE(window_.grab().save(QDir(folder).filePath(name.replace(':', '-') + ".png")));
  }
};

TEST_F(RealModel, LayersFollowBitWidthAndBlockSize) {
  window_.resize(1520, 940);
  const auto path = toPath(qEnvironmentVariable("QUANTSCOPE_TEST_MODEL"));
  const auto fourBits = step("int4", [&] { document_.open(path); });
  ASSERT_FALSE(fourBits.empty());
  const auto threeBits = step("int3", [&] { choose(find("bits"), "3"); });
  const auto longBlocks =
      step("int3:b64", [&] { QTest::keyClick(&find("blockSlider"), Qt::Key_Right); });
  const auto kbit = step("kbit3:b64", [&] { pickItem(find("family"), "k-bit"); });
  EXPECT_THAT(threeBits, testing::Pointwise(testing::Gt(), fourBits));
  EXPECT_THAT(longBlocks, testing::Pointwise(testing::Gt(), threeBits));
  EXPECT_THAT(kbit, testing::Pointwise(testing::Ne(), longBlocks));

  std::cout << qPrintable(find<QLabel>("deviceLabel").text()) << '\n';
  if (qEnvironmentVariableIsSet("QUANTSCOPE_REQUIRE_GPU")) {
    EXPECT_EQ(document_.device()->backend, "cuda");
  }
}

}  // namespace
}  // namespace quantscope::test
