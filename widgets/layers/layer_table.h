#pragma once

#include <QFrame>

#include "widgets/result_store.h"
#include "widgets/selection.h"

class QLabel;
class QLineEdit;
class QTableView;

namespace quantscope {

class LayerModel;

/// The table of tensors with its filter. Its current row is the selected tensor.
class LayerTable : public QFrame {
  Q_OBJECT

 public:
  LayerTable(const ResultStore& store, Selection& selection);

  void focusFilter();

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void fitColumns();
  void showSelection();
  void showCount();

  const ResultStore& store_;
  Selection& selection_;
  LayerModel* model_;
  QLineEdit* filter_;
  QLabel* count_;
  QTableView* view_;
};

}  // namespace quantscope
