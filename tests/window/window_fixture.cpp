#include "tests/window/window_fixture.h"

#include <QAbstractButton>
#include <QApplication>
#include <QComboBox>
#include <QDropEvent>
#include <QFileDialog>
#include <QHeaderView>
#include <QLineEdit>
#include <QMenuBar>
#include <QMimeData>
#include <QSettings>
#include <QTabBar>
#include <QTableView>

#include "app/window/preferences.h"
#include "app/window/project_folder.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"
#include "widgets/settings/scheme_dialog.h"

namespace quantscope::test {

const std::optional<std::string>& realPython() {
  static const std::string kNamed = qgetenv("QUANTSCOPE_PYTHON").toStdString();
  static const auto kPython = kNamed.empty() ? std::nullopt : std::optional(kNamed);
  return kPython;
}

void waitUntil(const std::function<bool()>& condition) {
  if (!QTest::qWaitFor(condition, 120'000)) throw std::runtime_error("the window never got there");
}

bool isQuiet(Document& document) {
  if (!document.scheduler().isIdle()) return false;
  QApplication::processEvents();
  return document.scheduler().isIdle();
}

QString textAt(const QTableView& table, int row, int column) {
  const QModelIndex cell = table.model()->index(row, column);
  return (cell.data().toString() + ' ' + cell.data(Qt::UserRole).toString()).trimmed();
}

void click(QWidget& widget) {
  ASSERT_TRUE(widget.isVisible()) << qPrintable(widget.objectName());
  // Near the left, where a check box is too.
  QTest::mouseClick(&widget, Qt::LeftButton, {}, {8, widget.height() / 2});
}

void choose(QWidget& segments, const QString& text) {
  for (auto* button : segments.findChildren<QAbstractButton*>()) {
    if (button->text() == text && !button->isHidden()) return click(*button);
  }
  FAIL() << "no choice " << qPrintable(text);
}

void pickItem(QWidget& comboBox, const QString& text) {
  auto& box = dynamic_cast<QComboBox&>(comboBox);
  const int wanted = box.findText(text, Qt::MatchStartsWith | Qt::MatchCaseSensitive);
  ASSERT_GE(wanted, 0) << qPrintable(text);
  for (int step = 0; step < box.count() && box.currentIndex() != wanted; ++step) {
    QTest::keyClick(&box, box.currentIndex() < wanted ? Qt::Key_Down : Qt::Key_Up);
  }
  ASSERT_EQ(box.currentIndex(), wanted);
}

void type(QWidget& field, const QString& text, bool enter) {
  field.setFocus();
  QTest::keyClick(&field, Qt::Key_A, Qt::ControlModifier);
  QTest::keyClick(&field, Qt::Key_Delete);
  QTest::keyClicks(&field, text);
  if (enter) QTest::keyClick(&field, Qt::Key_Return);
}

void moveMouse(QWidget& widget, QPoint point) {
  QTest::mouseMove(widget.window()->windowHandle(), widget.mapTo(widget.window(), point));
}

void pressIn(QWidget& window, const char* shortcut) {
  // Without a window manager, nothing hands the keyboard back after a dialog.
  if (!QApplication::activeModalWidget() && !window.isActiveWindow()) {
    waitUntil([&] {
      window.activateWindow();
      return window.isActiveWindow();
    });
  }
  QWidget* focused = window.focusWidget();
  QTest::keySequence(focused ? focused : &window, QKeySequence(shortcut));
}

Qt::DropAction dropOn(QWidget& window, const std::filesystem::path& path) {
  QMimeData dragged;
  dragged.setUrls({QUrl::fromLocalFile(fromPath(path))});
  const auto actions = Qt::CopyAction | Qt::MoveAction;
  QDragEnterEvent enter({20, 20}, actions, &dragged, Qt::LeftButton, Qt::ShiftModifier);
  QApplication::sendEvent(&window, &enter);
  if (!enter.isAccepted()) return Qt::IgnoreAction;
  QDropEvent release({20, 20}, actions, &dragged, Qt::LeftButton, Qt::ShiftModifier);
  QApplication::sendEvent(&window, &release);
  return release.dropAction();
}

void clickEntry(const QString& text) {
  auto* menu = qobject_cast<QMenu*>(QApplication::activePopupWidget());
  ASSERT_TRUE(menu);
  for (QAction* action : menu->actions()) {
    if (!action->text().remove('&').contains(text)) continue;
    ASSERT_TRUE(action->isEnabled()) << qPrintable(text);
    QTest::mouseClick(menu, Qt::LeftButton, {}, menu->actionGeometry(action).center());
    if (action->menu()) waitUntil([&] { return action->menu()->isVisible(); });
    return;
  }
  FAIL() << "no entry " << qPrintable(text);
}

WindowTest::Home::Home(User user) {
  QSettings("quantscope", "quantscope").clear();
  QDir(fromPath(project_folder::fileOf({}).parent_path())).removeRecursively();
  if (user == User::New) return;
  preferences::setCustom(true);
  preferences::setInspectorTab(0);
}

WindowTest::WindowTest(User user) : home_(user) {
  window_.resize(1366, 768);
  window_.show();
  EXPECT_TRUE(QTest::qWaitForWindowActive(&window_));
}

WindowTest::~WindowTest() {
  QSettings("quantscope", "quantscope").clear();
  if (!formula_) return;
  formula_->release();
  EXPECT_FALSE(formula_->wasReadOnItsOwnThread()) << "the GUI thread read weights";
}

void WindowTest::open(const std::filesystem::path& path) {
  document_.open(path);
  settle();
}

FormulaModel::Shapes WindowTest::formulaShapes() {
  return {{"bias", {64}},
          {"layers.1.weight", {64, 256}},
          {"layers.2.weight", {512, 512}},
          {"layers.10.weight", {32, 128}},
          {"ragged <b>.weight", {37, 45}}};
}

void WindowTest::openFormula() {
  start(formulaShapes());
  settle();
}

void WindowTest::start(const FormulaModel::Shapes& shapes, bool held) {
  // A GPU would keep the weights, and never meet a held or failing read.
  if (!formula_) document_.useDevice(DeviceChoice::Cpu);
  formula_ = std::make_shared<FormulaModel>(shapes);
  if (held) formula_->hold();
  document_.setModel(withContext(formula_));
}

void WindowTest::settle() {
  waitUntil([this] {
    const Document::Activity activity = document_.activity();
    return activity == Document::Activity::Idle || activity == Document::Activity::Stopped;
  });
  QApplication::processEvents();
}

void WindowTest::setScheme(const QString& text) {
  type(find("schemeText"), text);
  settle();
}

void WindowTest::openMenu(const QString& title) {
  auto& bar = find<QMenuBar>();
  for (QAction* action : bar.actions()) {
    if (action->text().remove('&') != title) continue;
    QTest::mouseClick(&bar, Qt::LeftButton, {}, bar.actionGeometry(action).center());
  }
}

void WindowTest::giveScheme(const QString& text) {
  press("Ctrl+L");
  type(child(dialogOf<SchemeDialog>(window_), "schemeText"), text);
  settle();
}

void WindowTest::showPage(const QString& title) {
  auto& tabs = find<QTabBar>("pages");
  int tab = 0;
  while (tab < tabs.count() && tabs.tabText(tab) != title) ++tab;
  ASSERT_LT(tab, tabs.count()) << qPrintable(title);
  QTest::mouseClick(&tabs, Qt::LeftButton, {}, tabs.tabRect(tab).center());
  QApplication::processEvents();
}

void WindowTest::giveFile(const std::filesystem::path& path) {
  auto& name = child<QLineEdit>(dialogOf<QFileDialog>(window_), "fileNameEdit");
  name.setText(fromPath(path));  // Typing would open the completer, which takes the Enter key.
  QTest::keyClick(&name, Qt::Key_Return);
}

QTableView& WindowTest::table() const { return find<QTableView>("layers"); }

QString WindowTest::cell(int row, int column) const {
  return table().model()->index(row, column).data().toString();
}

void WindowTest::clickHeader(int column) {
  QHeaderView& header = *table().horizontalHeader();
  QTest::mouseClick(header.viewport(), Qt::LeftButton, {},
                    {header.sectionViewportPosition(column) + 15, 8});
}

void WindowTest::clickRow(int row, Qt::KeyboardModifiers modifiers) {
  const QModelIndex index = table().model()->index(row, 0);
  table().scrollTo(index);
  QTest::mouseClick(table().viewport(), Qt::LeftButton, modifiers,
                    table().visualRect(index).center());
  QApplication::processEvents();
}

QString WindowTest::figure(const QString& name) const { return find<FigureReadout>(name).value(); }

const Statistics& WindowTest::statistics(std::size_t tensor) const {
  return results().result(tensor)->statistics;
}

}  // namespace quantscope::test
