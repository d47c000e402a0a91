#include <QAction>
#include <QApplication>
#include <QClipboard>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QSpinBox>
#include <QTableView>

#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/bytes/byte_panel.h"
#include "widgets/bytes/plane_view.h"
#include "widgets/bytes/weight_card.h"
#include "widgets/common/banner.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"
#include "widgets/plots/histogram_plot.h"

namespace quantscope::test {
namespace {

class Schemes : public WindowTest {
 protected:
  Schemes() {
    start({{"a.weight", {256, 256}}, {"b.weight", {16, 96}}});
    settle();
  }

  const Layout& layout() { return *document_.pages().layout(); }
  QString text(const QString& label) const { return find<QLabel>(label).text(); }

  PackedPages::Weight awaitWeight(std::int64_t weight) {
    waitUntil([&] { return document_.pages().weightAt(weight).has_value(); });
    return *document_.pages().weightAt(weight);
  }

  /// What the card says while the mouse is over the lowest bit of a plane's byte.
  WeightCard::Content hover(int plane, std::int64_t byte) {
    const auto& view = find<PlaneView>(QString("plane%1").arg(plane));
    moveMouse(*view.viewport(), view.rectOf(8 * byte).center().toPoint());
    waitUntil([&] { return find<WeightCard>().content().title.contains("stores"); });
    return find<WeightCard>().content();
  }

  QString copied(const char* action) {
    QApplication::clipboard()->clear();
    find<QAction>(action).trigger();
    waitUntil([] { return !QApplication::clipboard()->text().isEmpty(); });
    return QApplication::clipboard()->text();
  }
};

TEST_F(Schemes, EveryRowOfTheTableWorksWithEachOfItsFlags) {
  const auto expectShown = [&](const Scheme& wanted) {
    settle();
    SCOPED_TRACE(toString(wanted));
    ASSERT_TRUE(results().isComplete()) << qPrintable(find<Banner>().message());
    EXPECT_EQ(document_.recipe().defaultScheme, wanted);
    EXPECT_EQ(cell(0, columnOf("scheme")), toQString(toString(layout().scheme())));
    EXPECT_EQ(layout().scheme() == wanted, wanted.type->candidates.empty());
    const bool sampled = results().result(0)->sampled;
    EXPECT_EQ(std::ssize(find<HistogramPlot>("codePlot").bars().percents),
              sampled ? 0 : layout().codeCount());
    EXPECT_EQ(find<HistogramPlot>("scalePlot").bars().percents.empty(),
              wanted.scale == ScaleType::None);
    EXPECT_EQ(find("scale").isVisible(), wanted.scale != ScaleType::None);
    EXPECT_EQ(find("codebook").isVisible(), wanted.type->takesCodebook);
    if (sampled) {
      EXPECT_FALSE(find("maxErrorAt").isVisible());
      return;
    }
    const PackedPages::Weight weight = awaitWeight(statistics(0).maxErrorAt);
    EXPECT_NEAR(std::abs(weight.original - weight.reading.decoded), statistics(0).maxError, 1e-6);
  };

  for (const SchemeType& row : schemeTable()) {
    if (row.family == "Trellis" && row.bits != 3) continue;  // They are slow, and alike.
    setScheme(toQString(row.name));
    expectShown(defaultScheme(row));
    Scheme wanted = defaultScheme(row);
    for (const Flag flag : row.flags) {
      click(find(toQString(toString(flag))));
      wanted.set(flag, true);
    }
    expectShown(wanted);
  }
}

TEST_F(Schemes, AFallbackIsMarkedExplainedAndCounted) {
  setScheme("q4_k");
  clickRow(1);
  EXPECT_EQ(cell(0, columnOf("scheme")), "q4_k");
  EXPECT_EQ(cell(1, columnOf("scheme")), "q5_0 (fall-back)");
  EXPECT_THAT(table().model()->index(1, 0).data(Qt::ToolTipRole).toString(), Says("rows of 96"));
  EXPECT_THAT(text("remark"), Says("rows of 96"));
  EXPECT_EQ(results().totals()->fallbackTensors, 1);

  // The same bytes, but now as asked.
  setScheme("q5_0");
  EXPECT_EQ(cell(1, columnOf("scheme")), "q5_0");
  EXPECT_FALSE(find("remark").isVisible());
}

TEST_F(Schemes, OptionsThatPinOthersDisableThem) {
  setScheme("nf4:b128");
  QTest::keyClick(&find("blockSize"), Qt::Key_Up);
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "nf4:b256");
  EXPECT_TRUE(find("scale").isEnabled());
  click(find("nested"));
  EXPECT_FALSE(find("scale").isEnabled());
  setScheme("kbit4:tiled");
  EXPECT_FALSE(find("blockSize").isEnabled());
  setScheme("sym_int4");
  EXPECT_EQ(find<QSpinBox>("blockSize").value(), 64);
}

TEST_F(Schemes, ACodebookComesFromAFile) {
  const TemporaryFolder folder;
  const auto load = [&](std::string_view content) {
    writeFile(folder / "levels.json", content);
    click(find("loadCodebook"));
    auto& dialog = *window_.findChildren<QFileDialog*>().back();
    emit dialog.fileSelected(fromPath(folder / "levels.json"));
    dialog.reject();
    EXPECT_THAT(text("schemeMessage"), Says("Reading")) << "it was read on the GUI thread";
    waitUntil([&] { return !text("schemeMessage").contains("Reading"); });
    settle();
  };
  setScheme("kbit2:fit");
  load("[-1, 0, 1]");
  EXPECT_THAT(text("schemeMessage"), Says("has 3 levels"));
  load("[-1, -0.25, 0.5, 1]");
  EXPECT_EQ(find<QLineEdit>("schemeText").text(), "kbit2:levels=-1,-0.25,0.5,1");
  EXPECT_EQ(cell(0, columnOf("scheme")), "kbit2:levels=…");

  const std::int64_t code = awaitWeight(0).reading.code;
  EXPECT_TRUE(find<BytePanel>().marks().isLit(2, 32 * code));
  EXPECT_FALSE(find<BytePanel>().marks().isLit(2, 32 * (code ^ 1)));
  click(find("clearCodebook"));
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "kbit2");

  type(find("schemeText"), "kbit2:codebook=" + fromPath(folder / "levels.json"));
  EXPECT_THAT(text("schemeMessage"), Says("Reading"));
  waitUntil([&] { return !document_.recipe().defaultScheme->codebook.empty(); });
}

TEST_F(Schemes, HoverExplainsSharedNumbers) {
  setScheme("kbit2:levels=-1,-0.25,0.5,1");
  const WeightCard::Content level = hover(2, 4);
  EXPECT_THAT(level.title, Says("stores -0.25"));
  EXPECT_EQ(level.subtitle, "Of every weight with code 1");

  setScheme("fp8_e4m3:tile128");
  EXPECT_EQ(hover(1, 4).subtitle, "16,384 weights: [0, 128] to [127, 255]");
}

TEST_F(Schemes, BiasedCodesHaveFourReadings) {
  setScheme("uniquant4");
  const Reading reading = awaitWeight(0).reading;
  const auto first = [&] {
    return text("readings").section('=', 1).simplified().section(' ', 0, 0);
  };
  EXPECT_EQ(first(), numberText(reading.decoded));
  click(find("literal"));
  EXPECT_EQ(first().toInt(), static_cast<int>(reading.code) - 8);
  click(find("balanced"));
  EXPECT_EQ(first().toUInt(), reading.code);
  click(find("literal"));
  EXPECT_EQ(first(), numberText(static_cast<float>(reading.code) * reading.scale));
  setScheme("nf4");
  EXPECT_FALSE(find("literal").isVisible());
}

TEST_F(Schemes, HexTextIsCopied) {
  setScheme("uniquant4");
  type(find("goTo"), "32");
  const QString whole = copied("copyTensor");
  EXPECT_EQ(whole.size(), 2 * layout().totalBytes());
  EXPECT_EQ(copied("copyBlock"), whole.mid(40, 40));
  const auto& view = find<PlaneView>("plane0");
  waitUntil([&] { return !view.textOf(5).contains(u'·'); });
  EXPECT_EQ(view.textOf(5), whole.mid(10, 2));
  setScheme("int4:asym");
  EXPECT_EQ(copied("copyBlock").count('\n'), 2);
}

}  // namespace
}  // namespace quantscope::test
