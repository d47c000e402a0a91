#include <QAbstractButton>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QProgressBar>
#include <QStatusBar>
#include <QTableView>

#include "tests/window/window_fixture.h"
#include "widgets/common/readout.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"
#include "widgets/settings/scheme_editor.h"

namespace quantscope::test {
namespace {

class Settings : public WindowTest {
 protected:
  /// The scheme that the text field and the table agree on.
  QString scheme() {
    settle();
    EXPECT_EQ(cell(kLayer1, columnOf("scheme")), find<QLineEdit>("schemeText").text());
    return cell(kLayer1, columnOf("scheme"));
  }

  bool isDimmed(int row) const {
    return table().model()->index(row, columnOf("sqnr_db")).data(LayerModel::StaleRole).toBool();
  }
};

TEST_F(Settings, EveryControlRecomputesAtOnce) {
  openFormula();
  const double atFourBits = *statistics(kLayer1).sqnrDb();
  choose(find("bits"), "6");
  EXPECT_EQ(scheme(), "int6");
  EXPECT_NEAR(*statistics(kLayer1).sqnrDb() - atFourBits, 12, 1.5);

  QTest::keyClick(&find("blockSlider"), Qt::Key_Right);
  EXPECT_EQ(scheme(), "int6:b64");
  EXPECT_EQ(cell(kLayer1, columnOf("bits")), "6.25");
  type(find("blockSize"), "40");
  EXPECT_EQ(scheme(), "int6:b40");
  click(find("asym"));
  EXPECT_EQ(scheme(), "int6:b40:asym");
  pickItem(find("scale"), "f32");
  EXPECT_EQ(scheme(), "int6:b40:asym:scale=f32");

  choose(find("grouping"), "row");
  EXPECT_EQ(scheme(), "int6:row:asym:scale=f32");
  EXPECT_FALSE(find("blockSlider").isEnabled());
  choose(find("grouping"), "block");
  EXPECT_EQ(scheme(), "int6:b40:asym:scale=f32");

  EXPECT_FALSE(results().isQuantized(kBias));
  click(find("all"));
  settle();
  EXPECT_TRUE(results().isQuantized(kBias));
}

TEST_F(Settings, AnIllegalBlockSizeMovesToTheNearestAndSaysSo) {
  openFormula();
  type(find("blockSize"), "47");
  EXPECT_EQ(scheme(), "int4:b48");
  EXPECT_THAT(find<QLabel>("schemeMessage").text(), Says("no blocks of 47"));
}

TEST_F(Settings, TheTextDrivesTheControls) {
  openFormula();
  setScheme("KBIT3:B64");
  EXPECT_EQ(scheme(), "kbit3:b64");
  EXPECT_EQ(find<QComboBox>("family").currentText(), "k-bit");
  const auto& bits = find<SegmentedControl>("bits");
  EXPECT_EQ(bits.choices()[bits.current()], "3");
  EXPECT_FALSE(find("asym").isVisible());

  setScheme("int99");
  EXPECT_THAT(find<QLabel>("schemeMessage").text(), Says("int99"));
  EXPECT_EQ(cell(kLayer1, columnOf("scheme")), "kbit3:b64");

  setScheme("keep");
  EXPECT_EQ(figure("totalTensors"), "0");
}

TEST_F(Settings, StaleResultsAreDimmedUntilNewOnesCome) {
  openFormula();
  const QString before = cell(kLayer1, columnOf("sqnr_db"));
  choose(find("bits"), "2");
  EXPECT_TRUE(isDimmed(kLayer1));
  EXPECT_TRUE(find<FigureReadout>("total/sqnr_db").isStale());
  EXPECT_TRUE(find<FigureReadout>("sqnr_db").isStale());
  EXPECT_EQ(cell(kLayer1, columnOf("sqnr_db")), before);
  settle();
  EXPECT_FALSE(isDimmed(kLayer1));
  EXPECT_FALSE(find<FigureReadout>("sqnr_db").isStale());
  EXPECT_NE(cell(kLayer1, columnOf("sqnr_db")), before);
}

TEST_F(Settings, OnlyTheLastOfManyQuickChangesShows) {
  openFormula();
  QStringList arrived;
  QObject scope;
  QObject::connect(&results(), &ResultStore::changed, &scope, [&] {
    if (results().isStale(kLayer1)) return;
    arrived << toQString(toString(results().result(kLayer1)->assignment.scheme));
  });
  for (const char* bits : {"2", "3", "5", "8", "7"}) {
    choose(find("bits"), bits);
    QTest::qSleep(20);  // Lets answers queue up unseen.
  }
  settle();
  arrived.removeDuplicates();
  EXPECT_EQ(arrived, QStringList{"int7"});
}

TEST_F(Settings, TheSelectedLayerComesFirstAndStopKeepsIt) {
  // Another model keeps the device busy while the last layer is selected.
  start({{"other.weight", {64, 64}}}, true);
  const auto other = formula_;
  waitUntil([&] { return other->isWaiting(); });
  start({{"a.weight", {64, 64}}, {"b.weight", {64, 64}}, {"c.weight", {64, 64}}}, true);
  formula_->hold(2);
  waitUntil([&] { return results().sizes().has_value(); });
  clickRow(2);
  other->release();
  waitUntil(
      [&] { return !results().isStale(2) && child(*window_.statusBar(), "stop").isVisible(); });
  EXPECT_EQ(results().freshCount(), 1);
  EXPECT_TRUE(child<QProgressBar>(*window_.statusBar()).isVisible());

  click(child(*window_.statusBar(), "stop"));
  formula_->release();
  settle();
  EXPECT_FALSE(results().isComplete());
  EXPECT_FALSE(isDimmed(2));
  EXPECT_THAT(cell(2, columnOf("sqnr_db")), Says(" dB"));

  click(child(*window_.statusBar(), "resume"));
  settle();
  EXPECT_TRUE(results().isComplete());
  EXPECT_FALSE(child(*window_.statusBar(), "resume").isVisible());
}

TEST(SchemeEditor, ReachesEveryRowOfTheTable) {
  SchemeEditor editor;
  editor.show();
  for (const SchemeType& type : schemeTable()) {
    pickItem(child(editor, "family"), toQString(type.family));
    choose(child(editor, "bits"), QString::number(type.bits));
    if (child(editor, "variant").isVisible())
      pickItem(child(editor, "variant"), toQString(type.name));
    EXPECT_EQ(editor.choice(), defaultScheme(type)) << type.name;
  }
}

TEST(SchemeEditor, OffersOnlyWhatARowHas) {
  std::vector<SchemeType> table{*parseScheme("int4").type};
  const auto add = [&](const char* name, std::string_view family, int bits, int block) {
    table.push_back({.name = name,
                     .family = family,
                     .bits = bits,
                     .block = {block, block, block, block},
                     .groupings = {Grouping::Block},
                     .scales = {ScaleType::F16},
                     .functions = table.front().functions});
  };
  add("x4_a", "Fixed", 4, 32);
  add("x4_b", "Fixed", 4, 256);
  add("x5_a", "Fixed", 5, 32);
  add("x5_b", "Fixed", 5, 256);
  add("x16", "Cast", 16, 1);
  SchemeEditor editor(table);
  editor.show();
  EXPECT_FALSE(child(editor, "variant").isVisible());
  type(child(editor, "blockSize"), "64");

  pickItem(child(editor, "family"), "Fixed");
  pickItem(child(editor, "variant"), "x4_b");
  choose(child(editor, "bits"), "5");
  EXPECT_EQ(toString(editor.choice()), "x5_b");
  EXPECT_TRUE(child(editor, "variant").isVisible());
  EXPECT_FALSE(child(editor, "blockSize").isEnabled());
  EXPECT_FALSE(child(editor, "scale").isEnabled());
  for (const char* name : {"grouping", "asym"}) {
    EXPECT_FALSE(child(editor, name).isVisible()) << name;
  }

  pickItem(child(editor, "family"), "Cast");
  EXPECT_EQ(toString(editor.choice()), "x16");
  EXPECT_FALSE(child(editor, "blockSize").isVisible());
}

}  // namespace
}  // namespace quantscope::test
