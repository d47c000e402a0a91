#pragma once

#include <QAbstractItemModel>
#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "widgets/result_store.h"

namespace quantscope {

/// The tensors as a tree of groups, each with the scheme, size and SQNR of its members.
class GroupModel : public QAbstractItemModel {
  Q_OBJECT

 public:
  enum Column { Name, Count, SchemeText, Size, Sqnr, ColumnCount };

  /// Along the parts of the names, or with each tensor beside its counterparts at other depths.
  enum class Order { ByLayer, ByRole };

  explicit GroupModel(const ResultStore& store, QObject* parent = nullptr);

  void setOrder(Order order);
  std::span<const std::size_t> tensorsAt(const QModelIndex& index) const;
  QModelIndex indexOf(std::size_t tensor) const;

  QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
  QModelIndex parent(const QModelIndex& index) const override;
  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  struct Summary {
    QString scheme;
    QString size;
    QString sqnr;
    bool stale = false;
  };

  struct Node {
    QString title;
    std::size_t parent = 0;
    int row = 0;
    std::vector<std::size_t> children;
    std::vector<std::size_t> tensors;
  };

  void rebuild();
  void joinOnlyChildren(std::size_t node);
  const Node& nodeAt(const QModelIndex& index) const;
  const Summary& summaryAt(const QModelIndex& index) const;

  const ResultStore& store_;
  Order order_ = Order::ByLayer;
  std::vector<Node> nodes_;                        ///< The first is the root.
  std::vector<std::size_t> leaves_;                ///< By tensor.
  mutable std::map<quintptr, Summary> summaries_;  ///< Of the nodes that views have asked for.
};

}  // namespace quantscope
