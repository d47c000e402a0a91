#include "tests/window/window_fixture.h"

#include <QAbstractButton>
#include <QApplication>
#include <QComboBox>
#include <QTableView>

#include "widgets/common/figure.h"

namespace quantscope::test {

void waitUntil(const std::function<bool()>& condition) {
  if (!QTest::qWaitFor(condition, 120'000)) throw std::runtime_error("the window never got there");
}

void click(QWidget& widget) {
  ASSERT_TRUE(widget.isVisible()) << qPrintable(widget.objectName());
  // Near the left, where a check box is too.
  QTest::mouseClick(&widget, Qt::LeftButton, {}, {8, widget.height() / 2});
}

void choose(QWidget& segments, const QString& text) {
  for (auto* button : segments.findChildren<QAbstractButton*>()) {
    if (button->text() == text) return click(*button);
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

WindowTest::WindowTest() {
  window_.resize(1366, 768);
  window_.show();
  EXPECT_TRUE(QTest::qWaitForWindowActive(&window_));
}

WindowTest::~WindowTest() {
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
  document_.setModel(formula_);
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

void WindowTest::press(const char* shortcut) {
  QTest::keySequence(&window_, QKeySequence(shortcut));
}

QTableView& WindowTest::table() const { return find<QTableView>("layers"); }

QString WindowTest::cell(int row, int column) const {
  return table().model()->index(row, column).data().toString();
}

void WindowTest::clickRow(int row) {
  const QModelIndex index = table().model()->index(row, 0);
  table().scrollTo(index);
  QTest::mouseClick(table().viewport(), Qt::LeftButton, {}, table().visualRect(index).center());
  QApplication::processEvents();
}

QString WindowTest::figure(const QString& name) const { return find<Figure>(name).value(); }

const Statistics& WindowTest::statistics(std::size_t tensor) const {
  return results().result(tensor)->statistics;
}

}  // namespace quantscope::test
