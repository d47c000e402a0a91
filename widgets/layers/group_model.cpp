#include "widgets/layers/group_model.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "engine/analysis/metrics.h"
#include "engine/model/tensor_titles.h"
#include "engine/recipe/recipe_edits.h"
#include "widgets/common/estimates.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Beyond this a name is not cut further, as a file may hold any.
constexpr std::size_t kDeepest = 16;

/// The part of a name that starts at `from`, with its separator. Empty for the last.
std::string_view partAt(std::string_view name, std::size_t from) {
  const std::size_t end = name.find_first_of("./", from);
  return end == std::string_view::npos ? std::string_view() : name.substr(from, end + 1 - from);
}

}  // namespace

const std::vector<GroupModel::Column>& GroupModel::columns() {
  static const std::vector<Column> kColumns = [] {
    std::vector<Column> all{
        {"Group", "Select groups or tensors to give them a scheme.", "", Qt::AlignLeft},
        {"Tensors", "How many tensors the group holds.", "Tensors   "},
        {"Scheme", "Of the group's quantized tensors.", "int4:b128:scale=f32", Qt::AlignLeft},
        {"Size", explain::kSize, "0.00 MiB"}};
    for (const Metric* metric : metricsIn(Metric::kHeadline)) {
      all.push_back({headingOf(*metric), toQString(metric->help), widestText(*metric),
                     Qt::AlignRight, metric});
    }
    return all;
  }();
  return kColumns;
}

GroupModel::GroupModel(const ResultStore& store, QObject* parent)
    : QAbstractItemModel(parent), store_(store) {
  connect(&store, &ResultStore::modelChanged, this, &GroupModel::rebuild);
  connect(&store, &ResultStore::changed, this, [this] {
    // A view repaints all that it shows when several rows change, those within groups too.
    summaries_.clear();
    if (rowCount() > 0) emit dataChanged(index(0, 0), index(rowCount() - 1, columnCount() - 1));
  });
  rebuild();
}

void GroupModel::setOrder(Order order) {
  order_ = order;
  rebuild();
}

std::span<const std::size_t> GroupModel::tensorsAt(const QModelIndex& index) const {
  return nodeAt(index).tensors;
}

QModelIndex GroupModel::indexOf(std::size_t tensor) const {
  std::size_t node = 0;
  for (bool deeper = true; deeper;) {
    const std::vector<std::size_t>& children = childrenOf(node);
    const auto holder = std::ranges::find_if(children, [&](std::size_t child) {
      return std::ranges::binary_search(nodes_[child].tensors, tensor);
    });
    deeper = holder != children.end();
    if (deeper) node = *holder;
  }
  return node == 0 ? QModelIndex() : createIndex(nodes_[node].row, 0, node);
}

QModelIndex GroupModel::index(int row, int column, const QModelIndex& parent) const {
  if (!hasIndex(row, column, parent)) return {};
  return createIndex(row, column, childrenOf(parent.internalId())[static_cast<std::size_t>(row)]);
}

QModelIndex GroupModel::parent(const QModelIndex& index) const {
  const std::size_t above = nodeAt(index).parent;
  return above == 0 ? QModelIndex() : createIndex(nodes_[above].row, 0, above);
}

/// A view asks this of every row, and the answer must not divide them all.
bool GroupModel::hasChildren(const QModelIndex& parent) const {
  if (!parent.isValid() || model_.lock() != store_.model()) return rowCount(parent) > 0;
  return parent.column() == 0 && nodeAt(parent).tensors.size() > 1;
}

int GroupModel::rowCount(const QModelIndex& parent) const {
  return parent.column() > 0 ? 0 : static_cast<int>(childrenOf(parent.internalId()).size());
}

int GroupModel::columnCount(const QModelIndex&) const { return static_cast<int>(columns().size()); }

QVariant GroupModel::data(const QModelIndex& index, int role) const {
  // A view may still ask for rows of the model before, while it learns of the next.
  if (!index.isValid() || model_.lock() != store_.model()) return {};
  if (role == Qt::TextAlignmentRole) return headerData(index.column(), Qt::Horizontal, role);
  const Node& node = nodeAt(index);
  if (role == Qt::ToolTipRole && node.tensors.size() == 1) {
    return plainToolTip({toQString(store_.info(node.tensors.front()).name)});
  }
  if (role == Qt::ForegroundRole && columns()[index.column()].metric && summaryAt(index).stale) {
    return theme().faint;
  }
  return role == Qt::DisplayRole ? summaryAt(index).cells.value(index.column()) : QVariant();
}

QVariant GroupModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= columnCount()) return {};
  const Column& column = columns()[section];
  if (role == Qt::DisplayRole) return column.title;
  if (role == Qt::ToolTipRole) return plainToolTip({column.help});
  return role == Qt::TextAlignmentRole ? (column.alignment | Qt::AlignVCenter).toInt() : QVariant();
}

void GroupModel::rebuild() {
  beginResetModel();
  model_ = store_.model();
  nodes_.assign(1, {.tensors = std::vector<std::size_t>(store_.size())});
  std::iota(nodes_.front().tensors.begin(), nodes_.front().tensors.end(), 0);
  std::erase_if(nodes_.front().tensors, [&](std::size_t tensor) {
    return isGraphConstant(store_.model()->catalogue(), store_.info(tensor));
  });
  summaries_.clear();
  endResetModel();
}

QString GroupModel::titleOf(const Node& node) const {
  const TensorInfo& first = store_.info(node.tensors.front());
  if (node.tensors.size() == 1) {
    // The tree has no room for both, and the tooltip has the name.
    if (const std::string module = exportedModuleOf(first.label); !module.empty())
      return toQString(module);
    const QString rest = toQString(first.name.substr(node.titleBegin));
    return first.label.part.empty() ? rest : rest + " · " + toQString(labelTextOf(first));
  }
  return toQString(order_ == Order::ByRole
                       ? patternOfRole(first.name)
                       : first.name.substr(node.titleBegin, node.titleEnd - node.titleBegin - 1));
}

/// Empty for a tensor that stands alone.
std::string GroupModel::groupOf(std::size_t tensor, const Node& parent) const {
  if (order_ == Order::ByRole) return parent.depth == 0 ? patternOfRole(nameOf(tensor)) : "";
  return parent.depth < kDeepest ? std::string(partAt(nameOf(tensor), parent.titleEnd)) : "";
}

/// A group with only one group in it would be a level to no purpose.
void GroupModel::takeSharedParts(Node& node) const {
  while (order_ == Order::ByLayer && node.tensors.size() > 1) {
    const std::string_view part = partAt(nameOf(node.tensors.front()), node.titleEnd);
    const auto shares = [&](std::size_t tensor) {
      return partAt(nameOf(tensor), node.titleEnd) == part;
    };
    if (part.empty() || !std::ranges::all_of(node.tensors, shares)) return;
    node.titleEnd += part.size();
  }
}

const std::vector<std::size_t>& GroupModel::childrenOf(std::size_t node) const {
  Node& parent = nodes_[node];
  if (parent.children) return *parent.children;
  std::vector<std::size_t>& children = parent.children.emplace();
  if ((node != 0 && parent.tensors.size() == 1) || model_.lock() != store_.model()) return children;
  std::unordered_map<std::string, std::size_t> groups;
  for (const std::size_t tensor : parent.tensors) {
    const std::string group = groupOf(tensor, parent);
    const std::size_t child =
        group.empty() ? nodes_.size() : groups.try_emplace(group, nodes_.size()).first->second;
    if (child == nodes_.size()) {
      nodes_.push_back({node, static_cast<int>(children.size()), parent.depth + 1, parent.titleEnd,
                        parent.titleEnd});
      children.push_back(child);
    }
    nodes_[child].tensors.push_back(tensor);
  }
  for (const std::size_t child : children) takeSharedParts(nodes_[child]);
  return children;
}

const GroupModel::Node& GroupModel::nodeAt(const QModelIndex& index) const {
  return nodes_[index.isValid() ? index.internalId() : 0];
}

const GroupModel::Summary& GroupModel::summaryAt(const QModelIndex& index) const {
  const auto [entry, isNew] = summaries_.try_emplace(index.internalId());
  Summary& summary = entry->second;
  const std::vector<std::size_t>& tensors = nodeAt(index).tensors;
  if (!isNew) return summary;
  summary.cells = {titleOf(nodeAt(index)),
                   tensors.size() == 1 ? QString() : countText(std::ssize(tensors))};
  if (!store_.assignment(tensors.front())) return summary;

  const Scheme* shared = nullptr;
  bool mixed = false;
  bool sampled = false;
  bool estimated = false;
  std::int64_t bytes = 0;
  Measurements sums;
  for (const std::size_t tensor : tensors) {
    const Assignment& assignment = *store_.assignment(tensor);
    bytes += assignment.bytes;
    if (!assignment.scheme) continue;
    mixed = mixed || (shared && *shared != *assignment.scheme);
    shared = &*assignment.scheme;
    summary.stale = summary.stale || store_.areFiguresStale(tensor);
    if (const TensorResult* figures = store_.figures(tensor)) {
      // Merging the histograms too would be slow, and no headline reads them.
      const Statistics& own = figures->statistics;
      sums.statistics.merge({own.count, own.weightSquares, own.errorSquares, own.decodedSquares,
                             own.products, own.maxError});
      addStored(sums, *store_.model(), *figures);
      sampled = sampled || figures->sampled;
      estimated = estimated || (figures->sampled && figures != store_.result(tensor).get());
    }
  }
  if (estimated) sums.weighted = sums.output = std::nullopt;  // Only the exact part has them.
  summary.cells << (mixed    ? "mixed"
                    : shared ? toQString(shortName(*shared))
                             : "kept")
                << bytesText(bytes);
  if (!shared) return summary;
  for (const Metric* metric : metricsIn(Metric::kHeadline)) {
    summary.cells << (sums.statistics.count == 0 ? "–"
                                                 : figureText(*metric, metric->of(sums), sampled));
  }
  return summary;
}

}  // namespace quantscope
