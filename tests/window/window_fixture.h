// To add a case, derive from WindowTest, find controls by their object names, and drive them with
// the helpers here, which send real mouse and key events.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <QApplication>
#include <QTest>
#include <functional>
#include <memory>
#include <stdexcept>

#include "app/window/main_window.h"
#include "tests/window/formula_model.h"

class QTableView;

inline void PrintTo(const QString& text, std::ostream* out) {
  *out << '"' << qPrintable(text) << '"';
}

namespace quantscope::test {

/// What QUANTSCOPE_PYTHON was at the first call, which is before the tests remove it.
const std::optional<std::string>& realPython();

/// Runs the event loop until `condition` holds. Throws after two minutes.
void waitUntil(const std::function<bool()>& condition);

/// Whether no request is running, and none follows from the results that are due.
bool isQuiet(Document& document);

template <typename T = QWidget>
T& child(const QWidget& parent, const QString& name = {}) {
  T* found = parent.findChild<T*>(name);
  if (!found) throw std::runtime_error("no widget named " + name.toStdString());
  return *found;
}

/// The text and the detail of a HeatTable's cell.
QString textAt(const QTableView& table, int row, int column);

void click(QWidget& widget);

/// Clicks the button that says `text` within a SegmentedControl.
void choose(QWidget& segments, const QString& text);

/// Steps through a combo box with the arrow keys.
void pickItem(QWidget& comboBox, const QString& text);

/// Replaces a field's text, and presses Enter if `enter`.
void type(QWidget& field, const QString& text, bool enter = true);
void moveMouse(QWidget& widget, QPoint point);
void pressIn(QWidget& window, const char* shortcut);

/// Drags a file onto the window with Shift held, which asks to move it. Returns what was agreed.
Qt::DropAction dropOn(QWidget& window, const std::filesystem::path& path);

/// Clicks the entry of the open menu that says `text`.
void clickEntry(const QString& text);

/// Waits for a dialog to show over `window`, and to have the keyboard.
template <typename Dialog>
Dialog& dialogOf(const QWidget& window) {
  Dialog* shown = nullptr;
  waitUntil([&] {
    shown = dynamic_cast<Dialog*>(QApplication::activeWindow());
    return shown && shown->isVisible() && shown->parentWidget()->window() == &window;
  });
  return *shown;
}

MATCHER_P(Says, part, "") { return QString(arg).contains(part); }

class WindowTest : public testing::Test {
 protected:
  /// The tensors of `openFormula()`.
  enum Tensor : std::size_t { kBias, kLayer1, kLayer2, kLayer10, kRagged };

  static FormulaModel::Shapes formulaShapes();

  /// Most tests want every control and the bytes in sight, which a new user has to ask for.
  enum class User { Practised, New };

  explicit WindowTest(User user = User::Practised);
  ~WindowTest() override;

  template <typename T = QWidget>
  T& find(const QString& name = {}) const {
    return child<T>(window_, name);
  }

  void open(const std::filesystem::path& path);
  void openFormula();

  /// Starts on a model without waiting. Its reads wait if `held`.
  void start(const FormulaModel::Shapes& shapes, bool held = false);
  void settle();
  void setScheme(const QString& text);
  void press(const char* shortcut) { pressIn(window_, shortcut); }
  void openMenu(const QString& title);

  /// Gives the selected tensors a scheme, through the dialog.
  void giveScheme(const QString& text);

  /// Clicks the tab that says `title`.
  void showPage(const QString& title);

  /// Answers the file dialog that is about to show.
  void giveFile(const std::filesystem::path& path);

  QTableView& table() const;
  QString cell(int row, int column) const;
  void clickHeader(int column);
  void clickRow(int row, Qt::KeyboardModifiers modifiers = {});
  QString figure(const QString& name) const;
  const ResultStore& results() const { return document_.results(); }
  const Statistics& statistics(std::size_t tensor) const;

  /// Sets what the window finds when it is made.
  struct Home {
    explicit Home(User user);
  } home_;
  std::shared_ptr<FormulaModel> formula_;
  Document document_;
  MainWindow window_{document_};
};

}  // namespace quantscope::test
