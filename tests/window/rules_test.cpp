#include <QAbstractButton>
#include <QAbstractItemModelTester>
#include <QLabel>
#include <QLineEdit>
#include <QTableView>
#include <QTreeView>

#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"
#include "widgets/settings/scheme_dialog.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;

class Rules : public WindowTest {
 protected:
  /// Three layers of a norm and three matrices each.
  void openLayers() {
    FormulaModel::Shapes shapes;
    for (const std::string layer : {"net.0.", "net.1.", "net.2."}) {
      shapes.push_back({layer + "a_norm.weight", {64}});
      for (const char* role : {"k", "q", "v"})
        shapes.push_back({layer + role + "_proj.weight", {32, 64}});
    }
    start(shapes);
    settle();
  }

  QStringList rules() const {
    QStringList texts;
    for (const auto& [match, scheme, ofPreset] : document_.recipe().rules) {
      texts << toQString(match + " " + toString(scheme));
    }
    return texts;
  }

  QStringList matchCounts() {
    const QAbstractItemModel& model = *find<QTableView>("rules").model();
    waitUntil([&] { return model.index(0, 2).data().isValid(); });
    QStringList counts;
    for (int row = 0; row < model.rowCount(); ++row)
      counts << model.index(row, 2).data().toString();
    return counts;
  }

  QModelIndex clickGroup(const QString& title) {
    auto& tree = find<QTreeView>("groups");
    const QModelIndex group = tree.model()
                                  ->match(tree.model()->index(0, 0), Qt::DisplayRole, title, 1,
                                          Qt::MatchExactly | Qt::MatchRecursive)
                                  .value(0);
    EXPECT_TRUE(group.isValid()) << qPrintable(title);
    QTest::mouseClick(tree.viewport(), Qt::LeftButton, {}, tree.visualRect(group).center());
    return group;
  }

  void addRule(const QString& pattern) {
    click(find("addRule"));
    type(*window_.focusWidget(), pattern);
    QApplication::processEvents();
  }
};

TEST_F(Rules, SelectedRowsGetASchemeWhichUndoTakesBack) {
  openFormula();
  clickRow(kLayer1);
  clickRow(kRagged, Qt::ControlModifier);
  EXPECT_EQ(document_.selection().tensor(), kRagged);
  giveScheme("int8");
  EXPECT_THAT(rules(), ElementsAre("layers.1.weight int8", "ragged <b>.weight int8"));
  EXPECT_EQ(cell(kLayer1, columnOf("scheme")), "int8");
  EXPECT_EQ(cell(kLayer2, columnOf("scheme")), "int4");
  EXPECT_EQ(find<QAbstractButton>("ruleCount").text(), "Overridden by 2 rules");

  clickRow(kRagged);
  press("Ctrl+Shift+L");
  EXPECT_THAT(rules(), ElementsAre("layers.1.weight int8"));
  press("Ctrl+Z");
  press("Ctrl+Z");
  settle();
  EXPECT_EQ(cell(kLayer1, columnOf("scheme")), "int4");
  press("Ctrl+Shift+Z");
  settle();
  EXPECT_EQ(cell(kRagged, columnOf("scheme")), "int8");
}

TEST_F(Rules, TheDialogActsAtOnceAsOneStepAndCancelLeavesNone) {
  openFormula();
  for (const bool cancel : {true, false}) {
    clickRow(kLayer2);
    press("Return");
    auto& dialog = dialogOf<SchemeDialog>(window_);
    choose(child(dialog, "bits"), "6");
    choose(child(dialog, "bits"), "7");
    settle();
    EXPECT_EQ(cell(kLayer2, columnOf("scheme")), "int7");
    click(child(dialog, cancel ? "cancel" : "keep"));
    settle();
    EXPECT_EQ(cell(kLayer2, columnOf("scheme")), cancel ? "int4" : "float32");
    EXPECT_EQ(document_.history().count(), cancel ? 0 : 1);
  }
}

TEST_F(Rules, AMistypedSchemeKeepsTheDialogOpen) {
  openFormula();
  giveScheme("int99");
  EXPECT_THAT(child<QLabel>(dialogOf<SchemeDialog>(window_), "schemeMessage").text(),
              Says("int99"));
  EXPECT_THAT(rules(), ElementsAre());
}

TEST_F(Rules, RapidChangesAreOneStep) {
  openFormula();
  for (const char* scheme : {"int2", "int3", "int5"}) document_.setRecipe({parseChoice(scheme)});
  table().setFocus();
  press("Ctrl+Z");
  EXPECT_EQ(find<QLineEdit>("schemeText").text(), "int4");
}

TEST_F(Rules, GroupsOfTheTreeGetOneRuleEach) {
  openLayers();
  showPage("Rules");
  const QAbstractItemModelTester tester(find<QTreeView>("groups").model(),
                                        QAbstractItemModelTester::FailureReportingMode::Fatal);
  const QModelIndex layer = clickGroup("1");
  giveScheme("int8");
  EXPECT_THAT(rules(), ElementsAre("net.1.*_proj.weight int8"));
  EXPECT_FALSE(results().isQuantized(4)) << "the layer's norm";
  EXPECT_EQ(layer.siblingAtColumn(2).data().toString(), "int8");
  EXPECT_EQ(layer.siblingAtColumn(3).data().toString(), bytesText(3 * (2048 + 64 * 2) + 64 * 4));
  EXPECT_EQ(layer.parent().siblingAtColumn(2).data().toString(), "mixed");

  choose(find("groupOrder"), "By role");
  clickGroup("net.*.v_proj.weight");
  giveScheme("int6");
  EXPECT_THAT(rules(), ElementsAre("net.*.v_proj.weight int6", "net.1.*_proj.weight int8"));
  EXPECT_THAT(matchCounts(), ElementsAre("3", "2 of 3"));

  open(dataPath("samples/awkward/no_tensors.safetensors"));
  EXPECT_THAT(matchCounts(), ElementsAre("none", "none"));
  EXPECT_THAT(find<QAbstractButton>("ruleCount").text(), Says("2 without a match"));
}

TEST_F(Rules, AreAddedEditedMovedAndRemovedWithTheKeyboard) {
  openLayers();
  showPage("Rules");
  const QAbstractItemModelTester tester(find<QTableView>("rules").model(),
                                        QAbstractItemModelTester::FailureReportingMode::Fatal);
  for (const char* pattern : {"nothing", "*.q_*", "net.[01].q*"}) addRule(pattern);
  EXPECT_THAT(matchCounts(), ElementsAre("2", "1 of 3", "none"));
  click(find("removeIdle"));

  find("rules").setFocus();
  press("Ctrl+Home");
  press("Return");
  type(child(dialogOf<SchemeDialog>(window_), "schemeText"), "kbit3");
  press("Alt+Down");
  EXPECT_THAT(rules(), ElementsAre("*.q_* int4", "net.[01].q* kbit3"));
  EXPECT_THAT(matchCounts(), ElementsAre("3", "0 of 2"));

  press("F2");
  type(*window_.focusWidget(), "*.0.k*");
  QApplication::processEvents();  // The editor hands its text over in a queued call.
  settle();
  EXPECT_EQ(toString(results().assignment(1)->scheme), "kbit3");
  press("Delete");
  EXPECT_THAT(rules(), ElementsAre("*.q_* int4"));
}

}  // namespace
}  // namespace quantscope::test
