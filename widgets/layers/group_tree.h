#pragma once

#include <QFrame>
#include <vector>

#include "widgets/result_store.h"
#include "widgets/selection.h"

class QTreeView;

namespace quantscope {

class GroupModel;

/// The tree of layers and roles, in which to select whole groups of tensors.
class GroupTree : public QFrame {
 public:
  /// The actions work on what is selected, and the first answers Enter too.
  GroupTree(const ResultStore& store, Selection& selection, const QList<QAction*>& actions);

  /// In the order of the model.
  std::vector<std::size_t> selectedTensors() const;

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void openTop();
  void showSelection();

  Selection& selection_;
  GroupModel* model_;
  QTreeView* view_;
};

}  // namespace quantscope
