#pragma once

#include <QAbstractItemModel>
#include <QStringList>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "widgets/result_store.h"

namespace quantscope {

struct Metric;

/// The tensors as a tree of groups, each with the scheme, size and errors of its members. A group
/// is divided only once a view looks into it.
class GroupModel : public QAbstractItemModel {
  Q_OBJECT

 public:
  struct Column {
    QString title;
    QString help;
    QString widest;  ///< As wide as any cell. Empty for the column that takes what is left.
    Qt::Alignment alignment = Qt::AlignRight;
    const Metric* metric = nullptr;
  };
  static const std::vector<Column>& columns();

  /// Along the parts of the names, or with each tensor beside its counterparts at other depths.
  enum class Order { ByLayer, ByRole };

  explicit GroupModel(const ResultStore& store, QObject* parent = nullptr);

  void setOrder(Order order);
  std::span<const std::size_t> tensorsAt(const QModelIndex& index) const;
  QModelIndex indexOf(std::size_t tensor) const;

  QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
  QModelIndex parent(const QModelIndex& index) const override;
  bool hasChildren(const QModelIndex& parent = {}) const override;
  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  struct Summary {
    QStringList cells;  ///< By column, as far as they are known.
    bool stale = false;
  };

  struct Node {
    std::size_t parent = 0;
    int row = 0;
    std::size_t depth = 0;
    std::size_t titleBegin = 0;        ///< By layer: the characters of the names that the title
    std::size_t titleEnd = 0;          ///< stands for.
    std::vector<std::size_t> tensors;  ///< Ascending.
    std::optional<std::vector<std::size_t>> children;
  };

  void rebuild();
  const std::string& nameOf(std::size_t tensor) const { return store_.info(tensor).name; }
  QString titleOf(const Node& node) const;
  std::string groupOf(std::size_t tensor, const Node& parent) const;
  void takeSharedParts(Node& node) const;
  const std::vector<std::size_t>& childrenOf(std::size_t node) const;
  const Node& nodeAt(const QModelIndex& index) const;
  const Summary& summaryAt(const QModelIndex& index) const;

  const ResultStore& store_;
  std::weak_ptr<const PreparedModel> model_;  ///< That the nodes are of.
  Order order_ = Order::ByLayer;
  mutable std::deque<Node> nodes_;                 ///< The first is the root.
  mutable std::map<quintptr, Summary> summaries_;  ///< Of the nodes that views have asked for.
};

}  // namespace quantscope
