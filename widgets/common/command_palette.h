#pragma once

#include <QAction>
#include <QDialog>
#include <QList>
#include <QPointer>

class QLineEdit;
class QTreeWidget;

namespace quantscope {

/// Finds a command of the menus by the words in it, and shows its shortcut.
class CommandPalette : public QDialog {
  Q_OBJECT

 public:
  CommandPalette(const QList<QAction*>& menus, QWidget* parent);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void list(const QList<QAction*>& actions, const QString& place);
  void filter();
  void run();

  QLineEdit* words_;
  QTreeWidget* commands_;
  QList<QPointer<QAction>> actions_;  ///< One for each row.
};

}  // namespace quantscope
