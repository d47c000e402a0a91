#include <QApplication>
#include <QLabel>
#include <QScrollBar>
#include <QWheelEvent>

#include "engine/session/open_model.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/bytes/block_diagram.h"
#include "widgets/bytes/byte_panel.h"
#include "widgets/bytes/field_legend.h"
#include "widgets/bytes/plane_view.h"
#include "widgets/bytes/weight_card.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope::test {
namespace {

PlaneView& planeOf(const QWidget& parent, int plane) {
  return child<PlaneView>(parent, QString("plane%1").arg(plane));
}

QString awaitText(const PlaneView& view, std::int64_t byte) {
  waitUntil([&] { return !view.textOf(byte).contains(u'·'); });
  return view.textOf(byte);
}

void turnWheel(PlaneView& view, int notches) {
  QWheelEvent event({2, 2}, {}, {}, {0, -120 * notches}, {}, {}, Qt::NoScrollPhase, false);
  QApplication::sendEvent(view.viewport(), &event);
}

class PackedBytes : public WindowTest {
 protected:
  PackedBytes() { openFormula(); }

  PlaneView& plane(int index) const { return planeOf(window_, index); }
  const Layout& layout() { return *document_.pages().layout(); }
  std::int64_t picked() { return document_.selection().weight(); }
  QPoint centreOf(const BitRun& run) const {
    return plane(run.plane).rectOf(run.firstBit).center().toPoint();
  }

  WeightCard::Content card() const {
    waitUntil([&] { return !find<WeightCard>().content().rows.empty(); });
    return find<WeightCard>().content();
  }

  /// Checks on the screen that all of a weight's bits are in sight and in their field's full
  /// colour.
  void expectLit(std::int64_t weight) {
    EXPECT_EQ(picked(), weight);
    for (const BitRun& run : layout().bitsOf(weight)) {
      const PlaneView& view = plane(run.plane);
      ASSERT_TRUE(view.visibleBytes().contains(run.firstBit / 8));
      awaitText(view, view.visibleBytes().begin);
      awaitText(view, view.visibleBytes().end - 1);
      const QRectF bit = view.rectOf(run.firstBit);
      const QPoint inside(qRound(bit.center().x()), qRound(bit.top()) + 1);
      EXPECT_EQ(view.viewport()->grab().toImage().pixelColor(inside * view.devicePixelRatio()),
                fieldColor(run.field));
    }
  }
};

TEST_F(PackedBytes, AreThoseOfAnExport) {
  const TemporaryFolder folder;
  clickRow(kRagged);
  for (const char* scheme :
       {"int4", "int3:b16:asym", "int5:tensor", "kbit3", "uniquant4:b6", "nf4:nested", "f16"}) {
    SCOPED_TRACE(scheme);
    setScheme(scheme);
    Quantizer quantizer;
    Task task;
    const auto path = folder / "out.safetensors";
    exportModel(quantizer, withContext(std::make_shared<FormulaModel>(formulaShapes())),
                document_.recipe(), {path, "", true}, task);
    const auto exported = openModel(path);

    for (int index = 0; index < std::ssize(layout().planes()); ++index) {
      QByteArray stored(layout().planes()[index].bytes, 0);
      exported->readPlane(*exported->find("ragged <b>.weight"), index, 0,
                          std::as_writable_bytes(std::span(stored.data(), stored.size())));
      QString shown;
      for (qsizetype byte = 0; byte < stored.size(); ++byte) shown += awaitText(plane(index), byte);
      EXPECT_EQ(shown, QString(stored.toHex()));
    }
  }
}

TEST_F(PackedBytes, OfAReopenedExportAreTheSame) {
  const TemporaryFolder folder;
  const QString before = awaitText(plane(0), 5000) + awaitText(plane(1), 77);
  Quantizer quantizer;
  Task task;
  exportModel(quantizer, withContext(std::make_shared<FormulaModel>(formulaShapes())),
              document_.recipe(), {folder / "out.h5"}, task);
  setScheme("keep");
  open(folder / "out.h5");
  clickRow(kLayer1);
  EXPECT_EQ(awaitText(plane(0), 5000) + awaitText(plane(1), 77), before);
}

TEST_F(PackedBytes, ShowAsBitsToo) {
  const int byte = awaitText(plane(0), 3).toInt(nullptr, 16);
  choose(find("digits"), "Bits");
  EXPECT_EQ(plane(0).textOf(3).size(), 8);
  EXPECT_EQ(plane(0).textOf(3).toInt(nullptr, 2), byte);
}

TEST_F(PackedBytes, APickedWeightIsLitInEveryPlaneOfEveryScheme) {
  choose(find("digits"), "Bits");
  press("Ctrl+3");
  window_.resize(1900, 1200);  // Room for the longest record.
  for (const SchemeType& row : schemeTable()) {
    if (row.family == "Trellis" && row.bits != 3) continue;  // They are slow, and alike.
    SCOPED_TRACE(row.name);
    setScheme(toQString(row.name));
    press("Ctrl+G");
    type(*QApplication::focusWidget(), "41, 77");
    expectLit(41 * 256 + 77);
    for (const Field& field : layout().fields()) {
      EXPECT_THAT(find<FieldLegend>().text(), Says(toQString(field.name)));
    }
  }
}

TEST_F(PackedBytes, ClicksAndKeysPick) {
  setScheme("int4:asym");
  choose(find("digits"), "Bits");
  QApplication::processEvents();
  QTest::mouseClick(plane(0).viewport(), Qt::LeftButton, {}, centreOf(layout().bitsOf(35).front()));
  expectLit(35);
  QTest::keyClick(&plane(0), Qt::Key_Right);
  expectLit(36);
  QTest::keyClick(&plane(0), Qt::Key_Down);
  EXPECT_GT(picked(), 37);
  QTest::keyClick(&plane(0), Qt::Key_Up);
  expectLit(36);
  QTest::keyClick(&plane(0), Qt::Key_End);
  QTest::keyClick(&plane(0), Qt::Key_PageDown);
  expectLit(64 * 256 - 1);

  type(find("goTo"), "70");
  const auto& diagram = find<BlockDiagram>();
  ASSERT_EQ(diagram.bands().size(), layout().planes().size());
  const BlockDiagram::Band codes = diagram.bands().front();
  QTest::mouseClick(&find("diagram"), Qt::LeftButton, {}, codes.area.topRight() + QPoint(0, 4));
  expectLit(95);

  type(find("goTo"), "64, 0");
  EXPECT_EQ(picked(), 95);
  EXPECT_EQ(find("goTo").property("look"), "invalid");
}

TEST_F(PackedBytes, HoverExplainsTheBitsUnderTheMouse) {
  const std::vector<BitRun> runs = layout().bitsOf(37);
  moveMouse(*plane(0).viewport(), centreOf(runs.front()) + QPoint(-2, 0));
  const WeightCard::Content code = card();
  EXPECT_THAT(code.title, Says("of block 1"));
  EXPECT_EQ(code.subtitle, "Weight [0, 37]");
  ASSERT_EQ(code.rows.front(), QStringList({"Code", "Scale", "Original", "Decoded", "Error"}));
  const QStringList& values = code.rows.back();
  const int stored = awaitText(plane(0), 37 / 2).left(1).toInt(nullptr, 16);
  EXPECT_EQ(values[0].section(' ', 0, 0).toInt(), stored);
  EXPECT_NEAR(values[2].toDouble(), FormulaModel::weight(kLayer1, 37), 1e-6);
  EXPECT_NEAR(values[3].toDouble(), (stored - 8) * values[1].toDouble(), 1e-6);

  moveMouse(*plane(runs.back().plane).viewport(), centreOf(runs.back()));
  const WeightCard::Content scale = card();
  EXPECT_THAT(scale.title, Says("Scale"));
  EXPECT_EQ(scale.subtitle, "32 weights: [0, 32] to [0, 63]");
  EXPECT_NEAR(scale.rows[2][3].toDouble(), FormulaModel::weight(kLayer1, 33), 1e-4);

  moveMouse(find("filter"), {5, 5});
  EXPECT_EQ(card().title, "Weight [0, 0]");
}

TEST_F(PackedBytes, PlanesFollowEachOtherAndKeepTheirPlace) {
  turnWheel(plane(0), 20);
  const std::int64_t top = plane(0).topWeight();
  EXPECT_GT(top, 0);
  EXPECT_EQ(plane(1).topWeight(), top);
  setScheme("int4:scale=bf16");
  EXPECT_EQ(plane(0).topWeight(), top);
  turnWheel(plane(1), -5);
  EXPECT_LT(plane(0).topWeight(), top);
  EXPECT_EQ(plane(0).topWeight(), plane(1).topWeight());
}

TEST_F(PackedBytes, AFailedReadIsExplained) {
  clickRow(kLayer2);
  formula_->failFromNowOn();
  QTest::keyClick(&plane(0), Qt::Key_End);
  waitUntil([&] { return find("byteMessage").isVisible(); });
  EXPECT_THAT(find<QLabel>("byteMessage").text(), Says("the disk has gone"));
}

TEST(HugeTensor, ScrollsToItsEndAndReadsOnlyWhatIsInSight) {
  constexpr Matrix kMatrix{1 << 20, 1 << 20};
  const auto model = std::make_shared<FormulaModel>(
      FormulaModel::Shapes{{"w.weight", {kMatrix.rows, kMatrix.columns}}});
  Document document;
  document.setRecipe({});
  document.setModel(withContext(model));
  document.stop();
  waitUntil([&] { return document.activity() == Document::Activity::Stopped; });
  const std::int64_t readBefore = model->bytesRead();

  // Nobody could wait for this analysis, and the bytes of a block do not depend on it.
  const auto made = std::make_shared<TensorResult>(
      TensorResult{.assignment = {parseScheme("int4"), kMatrix},
                   .profile = std::make_shared<Profile>(Profile{kMatrix.size(), 0, -1, 1}),
                   .fit = Fit{parseScheme("int4"), kMatrix}});
  made->statistics.count = kMatrix.size();
  made->packed = recomputedBytes();
  const ResultPointer result = made;
  ResultStore store;
  Selection selection;
  BytePanel panel(store, selection, document.pages());
  panel.resize(1000, 300);
  panel.show();
  store.setModel(withContext(model));
  store.addResults({&result, 1});
  selection.selectTensor(0);

  PlaneView& codes = planeOf(panel, 0);
  QScrollBar& bar = *codes.verticalScrollBar();
  QTest::keyClick(&bar, Qt::Key_End);
  EXPECT_EQ(codes.visibleBytes().end, kMatrix.size() / 2);
  EXPECT_EQ(planeOf(panel, 1).visibleBytes().end, kMatrix.size() / 16);
  const std::int64_t top = codes.topWeight();
  QTest::keyClick(&bar, Qt::Key_Up);
  EXPECT_THAT(top - codes.topWeight(), testing::AllOf(testing::Gt(0), testing::Le(128)));

  constexpr std::int64_t kFar = 987'654'321'098;
  type(child(panel, "goTo"), QString::number(kFar));
  EXPECT_TRUE(codes.visibleBytes().contains(kFar / 2));
  waitUntil([&] { return document.pages().weightAt(kFar).has_value(); });
  const auto weight = *document.pages().weightAt(kFar);
  EXPECT_EQ(weight.original, FormulaModel::weight(0, kFar));
  EXPECT_EQ(awaitText(codes, kFar / 2).right(1).toUInt(nullptr, 16), weight.reading.code);
  EXPECT_LT(model->bytesRead() - readBefore, 8 << 20);
}

}  // namespace
}  // namespace quantscope::test
