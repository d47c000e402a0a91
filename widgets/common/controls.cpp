#include "widgets/common/controls.h"

#include <QAction>
#include <QApplication>
#include <QBoxLayout>
#include <QButtonGroup>
#include <QHeaderView>
#include <QKeyEvent>
#include <QPushButton>
#include <QScrollArea>
#include <QTableView>
#include <algorithm>
#include <utility>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

void listLaidOut(const QLayout& layout, QList<QWidget*>& widgets) {
  for (int at = 0; at < layout.count(); ++at) {
    QLayoutItem* item = layout.itemAt(at);
    if (item->widget()) widgets << item->widget();
    if (item->layout()) listLaidOut(*item->layout(), widgets);
  }
}

/// Of a row of choices only the chosen one does, and the arrow keys reach the others.
bool takesTab(const QWidget* widget) {
  if (!widget->isEnabled()) return false;
  const auto* button = qobject_cast<const QAbstractButton*>(widget);
  const QButtonGroup* group = button ? button->group() : nullptr;
  if (group && group->exclusive() && group->checkedButton()) return button->isChecked();
  return (widget->focusPolicy() & Qt::TabFocus) != 0;
}

void listStops(QWidget& widget, QList<QWidget*>& stops) {
  if (widget.focusPolicy() != Qt::NoFocus && !widget.focusProxy()) stops << &widget;
  QList<QWidget*> children = widget.findChildren<QWidget*>(Qt::FindDirectChildrenOnly);
  std::stable_sort(children.begin(), children.end(), [](const QWidget* left, const QWidget* right) {
    return std::pair(left->y(), left->x()) < std::pair(right->y(), right->x());
  });
  QList<QWidget*> ordered;
  if (widget.layout()) listLaidOut(*widget.layout(), ordered);
  for (QWidget* child : children) {
    if (!ordered.contains(child)) ordered << child;
  }
  for (QWidget* child : ordered) {
    if (!child->isWindow() && !child->isHidden()) listStops(*child, stops);
  }
}

class ShortcutGuard : public QObject {
 public:
  using QObject::QObject;

  bool eventFilter(QObject*, QEvent* event) override {
    if (event->type() != QEvent::ShortcutOverride) return false;
    const auto& press = static_cast<QKeyEvent&>(*event);
    const int key = press.key();
    return press.modifiers() == Qt::ControlModifier &&
           (key == Qt::Key_E || key == Qt::Key_D || key == Qt::Key_K);
  }
};

}  // namespace

QPushButton* makeButton(const QString& name, const QString& text, const QString& toolTip,
                        const char* look) {
  auto* button = new QPushButton(text);
  button->setObjectName(name);
  button->setToolTip(plainToolTip({toolTip}));
  button->setAutoDefault(false);
  setLook(button, look);
  return button;
}

QPushButton* buttonFor(QAction& action) {
  const QString keys = action.shortcut().toString(QKeySequence::NativeText);
  QPushButton* button =
      makeButton(action.objectName(), action.iconText(),
                 action.toolTip() + (keys.isEmpty() ? "" : " (" + keys + ")"), "small");
  button->setEnabled(action.isEnabled());
  QObject::connect(button, &QPushButton::clicked, &action, &QAction::trigger);
  QObject::connect(&action, &QAction::enabledChanged, button, &QWidget::setEnabled);
  return button;
}

void makeCompact(QTableView& view) {
  view.setSelectionBehavior(QAbstractItemView::SelectRows);
  view.setSelectionMode(QAbstractItemView::ExtendedSelection);
  view.setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
  view.setShowGrid(false);
  view.setWordWrap(false);
  view.setTabKeyNavigation(false);
  view.verticalHeader()->hide();
  view.verticalHeader()->setSectionResizeMode(QHeaderView::Fixed);
  view.verticalHeader()->setMinimumSectionSize(1);
  view.verticalHeader()->setDefaultSectionSize(view.fontMetrics().height() + 7);
  view.horizontalHeader()->setHighlightSections(false);
}

QFileDialog* askForPath(QWidget& owner, const QString& title, const QString& start,
                        QFileDialog::FileMode mode,
                        std::function<void(const std::filesystem::path&)> chosen) {
  auto* dialog = new QFileDialog(owner.window(), title, start);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  if (mode == QFileDialog::AnyFile) dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setFileMode(mode);
  QObject::connect(dialog, &QFileDialog::fileSelected, &owner,
                   [chosen = std::move(chosen)](const QString& path) { chosen(toPath(path)); });
  dialog->open();
  return dialog;
}

void refuseDrops(QWidget& parent) {
  for (QWidget* child : parent.findChildren<QWidget*>()) child->setAcceptDrops(false);
}

void reserveShortcuts(QWidget& window) {
  auto* guard = new ShortcutGuard(&window);
  QObject::connect(qApp, &QApplication::focusChanged, guard, [guard](QWidget*, QWidget* focused) {
    if (focused && focused->window() == guard->parent()) focused->installEventFilter(guard);
  });
}

bool focusNextByLayout(QWidget& window, bool forward) {
  QList<QWidget*> stops;
  listStops(window, stops);
  if (!forward) std::reverse(stops.begin(), stops.end());
  const qsizetype after = stops.indexOf(window.focusWidget()) + 1;
  stops = stops.mid(after) + stops.first(after);
  const auto found = std::find_if(stops.begin(), stops.end(), takesTab);
  if (found == stops.end()) return false;
  QWidget* next = *found;
  next->setFocus(forward ? Qt::TabFocusReason : Qt::BacktabFocusReason);
  for (QWidget* outer = next->parentWidget(); outer; outer = outer->parentWidget()) {
    if (auto* area = qobject_cast<QScrollArea*>(outer)) area->ensureWidgetVisible(next);
  }
  return true;
}

}  // namespace quantscope
