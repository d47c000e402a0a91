#include <QAbstractButton>
#include <QAbstractItemView>
#include <QAction>
#include <QLabel>
#include <QScrollArea>
#include <QSet>
#include <QSplitter>
#include <QTabBar>
#include <QTableView>

#include "app/window/preferences.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/command_palette.h"
#include "widgets/common/readout.h"
#include "widgets/plots/sqnr_plot.h"

namespace quantscope::test {
namespace {

std::string describe(const QWidget& widget) {
  std::string path;
  for (const QObject* part = &widget; part; part = part->parent()) {
    path += std::string(part->metaObject()->className()) + "#" + part->objectName().toStdString() +
            " < ";
  }
  return path;
}

class Finish : public WindowTest {
 protected:
  void onEveryPage(const std::function<void()>& check) {
    open(dataPath("samples/safetensors/transformer_f32.safetensors"));
    giveScheme("int8");
    const auto& tabs = find<QTabBar>("pages");
    for (int page = 0; page < tabs.count(); ++page) {
      SCOPED_TRACE(qPrintable(tabs.tabText(page)));
      press(qPrintable(QString("Alt+%1").arg(page + 1)));
      ASSERT_EQ(tabs.currentIndex(), page);
      settle();
      check();
    }
  }

  /// The least window in which the page does not scroll.
  QSize neededSize() const {
    const auto& area = find<QScrollArea>("pageArea");
    return (window_.size() - area.size() + area.widget()->minimumSizeHint())
        .expandedTo(window_.minimumSizeHint());
  }

  /// What is in sight and takes the keyboard.
  QList<QWidget*> controls() const {
    QList<QWidget*> all = window_.centralWidget()->findChildren<QWidget*>();
    all.removeIf([](const QWidget* widget) {
      return !widget->isVisible() || !widget->isEnabled() || widget->focusProxy() ||
             (widget->focusPolicy() & Qt::TabFocus) == 0;
    });
    return all;
  }

  QList<QAbstractButton*> recentLinks() const {
    auto links = window_.findChildren<QAbstractButton*>("recent");
    links.removeIf([](const QWidget* link) { return !link->isVisible(); });
    return links;
  }
};

TEST_F(Finish, WithoutAModelTheSampleShowsUnderTheWelcomePage) {
  window_.start(std::nullopt);
  settle();
  EXPECT_TRUE(find("dropHint").isVisible());
  EXPECT_TRUE(find("openFile").hasFocus());
  EXPECT_TRUE(find("errorPlot").isVisible());
  EXPECT_THAT(figure("total/sqnr_db"), Says(" dB"));
  EXPECT_LE(neededSize().height(), 730);
  click(find("closeWelcome"));
  EXPECT_FALSE(find("welcome").isVisible());
}

TEST_F(Finish, AFailureAtTheStartLeavesTheWelcomePageWithTheRecentModels) {
  preferences::addRecent({"R&D", dataPath("samples/gguf/f16.gguf").c_str()});
  window_.start(dataPath("samples/broken/truncated.gguf"));
  settle();
  EXPECT_THAT(find<Banner>().message(), Says("truncated.gguf"));
  EXPECT_FALSE(find("layers").isVisible());
  ASSERT_EQ(recentLinks().size(), 1);
  EXPECT_EQ(recentLinks().front()->text(), "R&&D");

  click(*recentLinks().front());
  settle();
  EXPECT_FALSE(find("welcome").isVisible());
  open(dataPath("samples/gguf/f32.gguf"));
  open({});
  using testing::Field;
  EXPECT_THAT(preferences::recentModels(),
              testing::ElementsAre(Field(&preferences::Recent::title, "f32.gguf"),
                                   Field(&preferences::Recent::title, "f16.gguf")));
}

TEST_F(Finish, TheMenuReopensARecentModelAndClearsTheList) {
  open(dataPath("samples/gguf/f16.gguf"));
  open(dataPath("samples/gguf/f32.gguf"));
  for (const char* entry : {"f16.gguf", "Clear the list"}) {
    openMenu("File");
    clickEntry("Open recent");
    clickEntry(entry);
    settle();
    EXPECT_THAT(window_.windowTitle(), Says("f16.gguf"));
  }
  EXPECT_THAT(preferences::recentModels(), testing::IsEmpty());
}

TEST_F(Finish, TheFirstViewIsCalmAndHasAnIcon) {
  openFormula();
  EXPECT_FALSE(window_.windowIcon().pixmap(64).isNull());
  for (const char* name : {"schemeText", "layers", "errorPlot", "scalePlot", "bytePanel"}) {
    EXPECT_TRUE(find(name).isVisible()) << name;
  }
  const QList<int> before = find<QSplitter>("tableAndPlot").sizes();
  find<QSplitter>("tableAndPlot").setSizes({1, 1});
  openMenu("View");
  clickEntry("Reset the layout");
  EXPECT_EQ(find<QSplitter>("tableAndPlot").sizes(), before);
}

TEST_F(Finish, WorkThatLastsDoesNotHoldTheWindowStill) {
  struct PaintCounter : QObject {
    bool eventFilter(QObject*, QEvent* event) override {
      paints += event->type() == QEvent::Paint ? 1 : 0;
      return false;
    }
    int paints = 0;
  } counter;
  start(formulaShapes(), true);
  waitUntil([&] { return results().isPlanned(); });
  table().viewport()->installEventFilter(&counter);
  for (const int frames : {1, 2, 3}) {
    table().viewport()->update();
    waitUntil([&] { return counter.paints >= frames; });
  }
  EXPECT_EQ(document_.activity(), Document::Activity::Analyzing);
}

TEST_F(Finish, TheLayoutAndTheThemeAreRemembered) {
  openFormula();
  auto& splitter = find<QSplitter>("tableAndPlot");
  const int before = splitter.sizes().front();
  QWidget* handle = splitter.handle(1);
  QTest::mousePress(handle, Qt::LeftButton, {}, {4, 40});
  QTest::mouseMove(handle, {-96, 40});
  QTest::mouseRelease(handle, Qt::LeftButton, {}, {4, 40});
  ASSERT_LT(splitter.sizes().front(), before - 50);
  press("Ctrl+D");
  EXPECT_EQ(preferences::darkTheme(), true);
  press("Ctrl+D");
  press("Ctrl+Q");

  Document document;
  MainWindow next(document);
  document.setModel(withContext(formula_));
  next.resize(window_.size());
  next.show();
  ASSERT_TRUE(QTest::qWaitForWindowExposed(&next));
  EXPECT_NEAR(child<QSplitter>(next, "tableAndPlot").sizes().front(), splitter.sizes().front(), 2);
}

TEST_F(Finish, AResizedPlotHasItsNewAreaAtOnceAndIsDrawnAnew) {
  openFormula();
  const auto& plot = child<SqnrPlot>(window_);
  QWidget& canvas = *plot.canvasWidget();
  const QSize size = canvas.size();
  const QImage picture = canvas.grab().toImage();
  const int right = plot.plotArea().right();

  canvas.resize(size + QSize(200, 0));
  EXPECT_EQ(plot.plotArea().right(), right + 200);
  EXPECT_NE(canvas.grab(QRect({}, size)).toImage(), picture);
  canvas.resize(size);
  EXPECT_EQ(canvas.grab().toImage(), picture);
}

TEST_F(Finish, AComparisonShowsItsDescriptionInPlaceOfTheSettings) {
  open(dataPath("samples/gguf/f32.gguf"));
  press("Ctrl+M");
  giveFile(dataPath("samples/gguf/q8_0.gguf"));
  waitUntil([this] { return document_.fixed() != nullptr; });
  settle();
  EXPECT_THAT(find<QLabel>("fixedSetting").text(), Says("q8_0.gguf"));
  EXPECT_FALSE(find("schemeText").isVisible());
  for (const char* name : {"export", "pin", "setScheme", "loadImatrix"}) {
    EXPECT_FALSE(find(name).isEnabled()) << name;
  }
  openFormula();
  EXPECT_TRUE(find("schemeText").isVisible() && find("export").isEnabled());
}

TEST_F(Finish, PagesAreMadeOnlyWhenTheyAreShown) {
  openFormula();
  EXPECT_FALSE(window_.findChild<QWidget*>("groups"));
  document_.showPage(Page::Rules);
  EXPECT_TRUE(find("groups").isVisible());
  press("Ctrl+G");
  EXPECT_FALSE(find("groups").isVisible());
  EXPECT_TRUE(find("layers").isVisible());
}

TEST_F(Finish, EveryControlHasANameAndEveryMetricAToolTip) {
  onEveryPage([this] {
    for (QWidget* control : controls()) {
      // A combo box answers with its value, so it must have a name of its own.
      const auto* button = qobject_cast<QAbstractButton*>(control);
      EXPECT_FALSE(control->accessibleName().isEmpty() && (!button || button->text().isEmpty()))
          << describe(*control);
    }
    for (const FigureReadout* metric : window_.findChildren<FigureReadout*>()) {
      EXPECT_FALSE(metric->toolTip().isEmpty()) << describe(*metric);
    }
  });
  const QAbstractItemModel& layers = *find<QAbstractItemView>("layers").model();
  for (int column = 0; column < layers.columnCount(); ++column) {
    EXPECT_FALSE(layers.headerData(column, Qt::Horizontal, Qt::ToolTipRole).toString().isEmpty());
  }
}

TEST_F(Finish, TabReachesEveryControlOfEveryPageOnASmallScreen) {
  onEveryPage([this] {
    EXPECT_LE(neededSize().width(), 1280);
    EXPECT_LE(neededSize().height(), 700);
    QSet<const QObject*> reached;
    for (qsizetype step = 2 * controls().size(); step > 0; --step) {
      press("Tab");
      reached << window_.focusWidget();
      // Of a row of choices, Tab stops at one and the arrows reach the others.
      if (window_.focusWidget()->property("look") == "segment")
        reached << window_.focusWidget()->parent();
    }
    for (QWidget* control : controls()) {
      EXPECT_TRUE(
          reached.contains(control->property("look") == "segment" ? control->parent() : control))
          << describe(*control);
    }
  });
}

TEST_F(Finish, TabFollowsTheLayoutWhenChoicesAreMadeAnew) {
  openFormula();
  pickItem(find("family"), "k-bit");
  find("family").setFocus();
  press("Tab");
  EXPECT_EQ(window_.focusWidget()->parent(), &find("bits"));
}

TEST_F(Finish, NoTwoCommandsShareAShortcutAndThePaletteRunsThem) {
  openFormula();
  QSet<QKeySequence> taken;
  for (const QAction* action : window_.findChildren<QAction*>()) {
    for (const QKeySequence& keys : action->shortcuts()) {
      EXPECT_FALSE(taken.contains(keys)) << qPrintable(keys.toString());
      taken << keys;
    }
  }
  press("Ctrl+K");
  type(child(dialogOf<CommandPalette>(window_), "commandWords"), "edit PIN");
  EXPECT_TRUE(document_.pinnedRecipe());
}

}  // namespace
}  // namespace quantscope::test
