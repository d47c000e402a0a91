#pragma once

#include <QFrame>
#include <vector>

#include "app/window/rule_editor.h"

class QLabel;
class QPushButton;
class QTableView;

namespace quantscope {

class RuleModel;

/// The recipe's rules in their order, with what edits them.
class RuleList : public QFrame {
 public:
  /// Each of `fileActions` gets a button.
  RuleList(Document& document, RuleEditor& rules, const QList<QAction*>& fileActions);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void layOut(const QList<QAction*>& fileActions);
  std::vector<std::size_t> selectedRules() const;
  void add();
  void moveSelected(bool up);
  void remove();
  void refresh();
  void enableButtons();

  Document& document_;
  RuleEditor& rules_;
  RuleModel* model_;
  QTableView* view_;
  QLabel* rest_;
  QPushButton* add_;
  QPushButton* scheme_;
  QPushButton* up_;
  QPushButton* down_;
  QPushButton* remove_;
  QPushButton* removeIdle_;
};

}  // namespace quantscope
