#pragma once

#include <QFrame>
#include <vector>

#include "widgets/result_store.h"
#include "widgets/selection.h"

class QBoxLayout;
class QLabel;
class QLineEdit;
class QTableView;

namespace quantscope {

class LayerModel;
struct LayerColumn;

/// The table of tensors with its filter. Its current row is the selected tensor.
class LayerTable : public QFrame {
  Q_OBJECT

 public:
  LayerTable(const ResultStore& store, const ResultStore& pinned, Selection& selection);

  void focusFilter();
  void clearFilter();

  /// In the order of the model.
  std::vector<std::size_t> selectedTensors() const;

  /// Offers actions on the selected rows in a context menu. The first also gets a button, Enter
  /// and the double click.
  void offerActions(const QList<QAction*>& actions);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void copyRows() const;
  void followRows();
  void showColumns();
  int widthOf(const QString& text) const;
  int widthOf(const LayerColumn& column) const;
  void fitColumns();
  void showSelection();
  void keepRowInSight(int formerHeight);
  void followNewOrder();
  void showCount();

  const ResultStore& store_;
  Selection& selection_;
  LayerModel* model_;
  QLineEdit* filter_;
  QLabel* count_;
  QBoxLayout* tools_;
  QTableView* view_;
  bool awaitsOrder_ = false;  ///< A new model's rows are in name order until its results come.
  std::vector<int> widths_;   ///< That the columns would like, measured once for each model.
};

}  // namespace quantscope
