#pragma once

#include <QAbstractTableModel>
#include <QIcon>
#include <cstddef>
#include <optional>
#include <vector>

#include "widgets/layers/layer_columns.h"

namespace quantscope {

/// The tensors as rows. It sorts and filters by itself, as a proxy would walk all rows on every
/// arriving result. Rows keep their order until an analysis is complete.
class LayerModel : public QAbstractTableModel {
  Q_OBJECT

 public:
  enum DataRole {
    BarRole = Qt::UserRole,  ///< The length of the SQNR bar, from 0 to 1.
    StaleRole,
    KeptRole,
    FallbackRole,
  };

  LayerModel(const ResultStore& store, const ResultStore& pinned, QObject* parent = nullptr);

  bool applies(int column) const { return layerColumns()[column].appliesTo(store_, pinned_); }
  QString textOf(std::size_t tensor, const LayerColumn& column) const {
    return column.textOf({store_, pinned_, tensor, column.metric});
  }

  /// Shows the names that hold every word of `text`, in any case. `*` stands for any characters.
  void setFilter(const QString& text, bool quantizedOnly);

  std::size_t tensorAt(int row) const { return rows_[static_cast<std::size_t>(row)]; }
  std::optional<int> rowOf(std::size_t tensor) const;

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
  void sort(int column, Qt::SortOrder order) override;

 private:
  std::vector<std::size_t> matchingTensors() const;
  void arrange(std::vector<std::size_t>& tensors) const;
  void rebuild();
  void refilterByPlan();
  void fitBars();

  const ResultStore& store_;
  const ResultStore& pinned_;
  std::vector<std::size_t> rows_;
  QString filter_;
  bool quantizedOnly_ = false;
  int sortColumn_ = columnOf("name");
  Qt::SortOrder sortOrder_ = Qt::AscendingOrder;
  double fullBarDb_;
  double fullBarKl_ = 0;  ///< The largest of any tensor.
  QIcon warningIcon_{":/icons/warning.svg"};
};

}  // namespace quantscope
