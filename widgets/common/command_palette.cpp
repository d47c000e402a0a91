#include "widgets/common/command_palette.h"

#include <QApplication>
#include <QBoxLayout>
#include <QHeaderView>
#include <QKeyEvent>
#include <QLineEdit>
#include <QMenu>
#include <QTreeWidget>
#include <algorithm>

namespace quantscope {

CommandPalette::CommandPalette(const QList<QAction*>& menus, QWidget* parent)
    : QDialog(parent), words_(new QLineEdit), commands_(new QTreeWidget) {
  setWindowTitle("Commands");
  setAttribute(Qt::WA_DeleteOnClose);
  words_->setObjectName("commandWords");
  words_->setAccessibleName("Find a command");
  words_->setPlaceholderText("Find a command");
  words_->installEventFilter(this);
  commands_->setAccessibleName("Commands");
  commands_->setColumnCount(2);
  commands_->setHeaderHidden(true);
  commands_->setRootIsDecorated(false);
  commands_->setUniformRowHeights(true);
  commands_->header()->setStretchLastSection(false);
  commands_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
  commands_->header()->setSectionResizeMode(1, QHeaderView::ResizeToContents);
  auto* column = new QVBoxLayout(this);
  column->addWidget(words_);
  column->addWidget(commands_);
  resize(fontMetrics().horizontalAdvance('0') * 70, fontMetrics().height() * 28);

  list(menus, {});
  filter();
  connect(words_, &QLineEdit::textChanged, this, &CommandPalette::filter);
  connect(words_, &QLineEdit::returnPressed, this, &CommandPalette::run);
  connect(commands_, &QTreeWidget::itemActivated, this, &CommandPalette::run);
}

bool CommandPalette::eventFilter(QObject* watched, QEvent* event) {
  const int key = event->type() == QEvent::KeyPress ? static_cast<QKeyEvent*>(event)->key() : 0;
  if (key != Qt::Key_Up && key != Qt::Key_Down) return QDialog::eventFilter(watched, event);
  QApplication::sendEvent(commands_, event);
  return true;
}

void CommandPalette::list(const QList<QAction*>& actions, const QString& place) {
  for (QAction* action : actions) {
    if (action->isSeparator() || !action->isEnabled() || !action->isVisible()) continue;
    const QString title = place + action->iconText();  // Without the mnemonic.
    if (QMenu* menu = action->menu()) {
      list(menu->actions(), title + " › ");
    } else {
      actions_ << action;
      commands_->addTopLevelItem(
          new QTreeWidgetItem({title, action->shortcut().toString(QKeySequence::NativeText)}));
    }
  }
}

void CommandPalette::filter() {
  const QStringList words = words_->text().split(' ', Qt::SkipEmptyParts);
  QTreeWidgetItem* first = nullptr;
  for (int row = 0; row < commands_->topLevelItemCount(); ++row) {
    QTreeWidgetItem* item = commands_->topLevelItem(row);
    item->setHidden(!std::ranges::all_of(words, [item](const QString& word) {
      return item->text(0).contains(word, Qt::CaseInsensitive);
    }));
    if (!first && !item->isHidden()) first = item;
  }
  commands_->setCurrentItem(first);
}

void CommandPalette::run() {
  QAction* action = actions_.value(commands_->currentIndex().row());
  if (!action) return;
  accept();
  action->trigger();
}

}  // namespace quantscope
