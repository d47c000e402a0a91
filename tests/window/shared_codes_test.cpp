// The byte view of schemes whose weights share their codes.

#include "tests/window/window_fixture.h"
#include "widgets/bytes/byte_panel.h"
#include "widgets/bytes/code_strip.h"
#include "widgets/bytes/plane_view.h"
#include "widgets/bytes/weight_card.h"

namespace quantscope::test {
namespace {

class SharedCodeView : public WindowTest {
 protected:
  SharedCodeView() {
    start({{"layer.weight", {64, 256}}});
    settle();
    clickRow(0);
  }

  CodeStrip& strip() const { return find<CodeStrip>(); }
  std::int64_t picked() { return document_.selection().weight(); }

  Derivation derivation() const {
    waitUntil([&] { return strip().derivation().has_value(); });
    return *strip().derivation();
  }

  Reading readingOf(std::int64_t weight) {
    waitUntil([&] { return document_.pages().weightAt(weight).has_value(); });
    return document_.pages().weightAt(weight)->reading;
  }

  void clickCell(std::size_t index, std::size_t cell) {
    derivation();
    QTest::mouseClick(&strip(), Qt::LeftButton, {}, strip().boxOf(index, cell).center());
  }

  static float numberIn(const Derivation::Cell& cell) {
    return QString::fromStdString(cell.text).replace(u'−', '-').toFloat();
  }
};

TEST_F(SharedCodeView, AGridRowAndItsSignsGiveTheDecodedWeights) {
  EXPECT_TRUE(strip().isHidden());
  setScheme("iq2_xs");
  type(find("goTo"), "1003");
  const Derivation shown = derivation();
  EXPECT_EQ(shown.strips.at(0).label, "Grid row " + std::to_string(readingOf(1003).code));
  for (std::size_t j = 0; j < 8; ++j) {
    const Reading reading = readingOf(1000 + static_cast<std::int64_t>(j));
    const bool negative = shown.strips.at(1).cells.at(j).text.find("−") != std::string::npos;
    EXPECT_EQ((negative ? -1 : 1) * numberIn(shown.strips[0].cells.at(j)) * reading.scale,
              reading.decoded);
  }
  EXPECT_EQ(find<WeightCard>().content().rows.front().front(), "Grid row");

  clickCell(1, 6);
  EXPECT_EQ(picked(), 1006);
  setScheme("int4");
  EXPECT_TRUE(strip().isHidden());
}

TEST_F(SharedCodeView, EachDigitOfAByteLeadsToItsWeight) {
  setScheme("tq1_0");
  type(find("goTo"), "3");
  const Derivation shown = derivation();
  ASSERT_EQ(shown.strips.at(0).cells.size(), 5);
  for (std::int64_t weight = 3; const Derivation::Cell& cell : shown.strips[0].cells) {
    EXPECT_EQ((numberIn(cell) - 1) * readingOf(weight).scale, readingOf(weight).decoded);
    weight += 32;
  }
  clickCell(0, 2);
  EXPECT_EQ(picked(), 67);

  PlaneView& bytes = find<PlaneView>("plane0");
  const QPoint byte = bytes.rectOf(8 * 3 + 4).center().toPoint();
  QTest::mouseClick(bytes.viewport(), Qt::LeftButton, {}, byte);
  EXPECT_EQ(picked(), 67);
  moveMouse(*bytes.viewport(), byte + QPoint(1, 0));
  EXPECT_EQ(find<WeightCard>().content().subtitle, "5 weights, 32 apart, from [0, 3]");
}

TEST_F(SharedCodeView, TheWindowSlidesAlongATrellisRing) {
  setScheme("trellis2");
  type(find("goTo"), "1");
  const auto window = [&] {
    std::string bits;
    for (const Derivation shown = derivation();
         const Derivation::Cell& cell : shown.strips.at(0).cells) {
      if (cell.use != Derivation::Use::None) bits += cell.text;
    }
    return bits;
  };
  const std::string before = window();
  QTest::keyClick(&strip(), Qt::Key_Right);
  EXPECT_EQ(picked(), 8);
  EXPECT_EQ(window().substr(0, 14), before.substr(2));
  EXPECT_EQ(std::stoul(window().substr(14), nullptr, 2), readingOf(8).code);
  EXPECT_EQ(find<BytePanel>().marks().earlier.size(), 14);
}

}  // namespace
}  // namespace quantscope::test
