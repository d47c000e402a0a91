#include "widgets/layers/group_model.h"

#include <array>
#include <utility>

#include "engine/analysis/recipe_edits.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Beyond this a name is not cut further, as a file may hold any.
constexpr std::size_t kDeepest = 16;

constexpr std::array<std::pair<const char*, const char*>, GroupModel::ColumnCount> kGroupHeadings{{
    {"Group", "Select groups or tensors to give them a scheme."},
    {"Tensors", "How many tensors the group holds."},
    {"Scheme", "Of the group's quantized tensors."},
    {"Size", explain::kSize},
    {"SQNR", explain::kSqnr},
}};

/// The groups that a name lies in, from the outermost, each with its separator, and then its rest.
std::vector<std::string> pathOf(const std::string& name, GroupModel::Order order) {
  if (order == GroupModel::Order::ByRole) return {patternOfRole(name), name};
  std::vector<std::string> parts;
  std::size_t at = 0;
  for (std::size_t end = name.find_first_of("./");
       end != std::string::npos && parts.size() < kDeepest; end = name.find_first_of("./", at)) {
    parts.push_back(name.substr(at, end + 1 - at));
    at = end + 1;
  }
  parts.push_back(name.substr(at));
  return parts;
}

}  // namespace

GroupModel::GroupModel(const ResultStore& store, QObject* parent)
    : QAbstractItemModel(parent), store_(store) {
  connect(&store, &ResultStore::modelChanged, this, &GroupModel::rebuild);
  connect(&store, &ResultStore::changed, this, [this] {
    // A view repaints all that it shows when several rows change, those within groups too.
    summaries_.clear();
    if (rowCount() > 0) emit dataChanged(index(0, 0), index(rowCount() - 1, ColumnCount - 1));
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
  return tensor < leaves_.size() ? createIndex(nodes_[leaves_[tensor]].row, 0, leaves_[tensor])
                                 : QModelIndex();
}

QModelIndex GroupModel::index(int row, int column, const QModelIndex& parent) const {
  if (!hasIndex(row, column, parent)) return {};
  return createIndex(row, column, nodeAt(parent).children[static_cast<std::size_t>(row)]);
}

QModelIndex GroupModel::parent(const QModelIndex& index) const {
  const std::size_t above = nodeAt(index).parent;
  return above == 0 ? QModelIndex() : createIndex(nodes_[above].row, 0, above);
}

int GroupModel::rowCount(const QModelIndex& parent) const {
  return parent.column() > 0 ? 0 : static_cast<int>(nodeAt(parent).children.size());
}

int GroupModel::columnCount(const QModelIndex&) const { return ColumnCount; }

QVariant GroupModel::data(const QModelIndex& index, int role) const {
  // A view may still ask for rows of the model before, while it learns of the next.
  if (!index.isValid() || leaves_.size() != store_.size()) return {};
  if (role == Qt::TextAlignmentRole) return headerData(index.column(), Qt::Horizontal, role);
  const Node& node = nodeAt(index);
  if (role == Qt::ToolTipRole && node.children.empty()) {
    return plainToolTip({toQString(store_.info(node.tensors.front()).name)});
  }
  if (role == Qt::ForegroundRole && index.column() == Sqnr && summaryAt(index).stale) {
    return theme().faint;
  }
  if (role != Qt::DisplayRole) return {};
  if (index.column() == Name) return node.title;
  if (index.column() == Count)
    return node.children.empty() ? QString() : countText(std::ssize(node.tensors));
  const Summary& summary = summaryAt(index);
  if (index.column() == SchemeText) return summary.scheme;
  return index.column() == Size ? summary.size : summary.sqnr;
}

QVariant GroupModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount) return {};
  const auto& [title, explanation] = kGroupHeadings[static_cast<std::size_t>(section)];
  if (role == Qt::DisplayRole) return title;
  if (role == Qt::ToolTipRole) return plainToolTip({explanation});
  if (role != Qt::TextAlignmentRole) return {};
  const bool figure = section != Name && section != SchemeText;
  return static_cast<int>((figure ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
}

void GroupModel::rebuild() {
  beginResetModel();
  nodes_.assign(1, {});
  leaves_.assign(store_.size(), 0);
  summaries_.clear();
  std::map<std::pair<std::size_t, std::string>, std::size_t> known;
  for (std::size_t tensor = 0; tensor < store_.size(); ++tensor) {
    std::size_t node = 0;
    for (const std::string& part : pathOf(store_.info(tensor).name, order_)) {
      const auto [entry, isNew] = known.try_emplace({node, part}, nodes_.size());
      if (isNew) {
        const auto row = static_cast<int>(nodes_[node].children.size());
        nodes_[node].children.push_back(entry->second);
        nodes_.push_back({.title = toQString(part), .parent = node, .row = row});
      }
      node = entry->second;
      nodes_[node].tensors.push_back(tensor);
    }
  }
  for (const std::size_t child : nodes_.front().children) joinOnlyChildren(child);
  endResetModel();
}

void GroupModel::joinOnlyChildren(std::size_t node) {
  Node& joined = nodes_[node];
  while (joined.children.size() == 1) {
    Node& only = nodes_[joined.children.front()];
    joined.title = order_ == Order::ByRole ? only.title : joined.title + only.title;
    joined.children = std::move(only.children);
  }
  if (joined.children.empty()) {
    for (const std::size_t tensor : joined.tensors) leaves_[tensor] = node;
    const Label& label = store_.info(joined.tensors.front()).label;
    if (!label.part.empty()) joined.title += " · " + toQString(label.text());
  } else if (order_ == Order::ByLayer) {
    joined.title.chop(1);
  }
  for (const std::size_t child : joined.children) {
    nodes_[child].parent = node;
    joinOnlyChildren(child);
  }
}

const GroupModel::Node& GroupModel::nodeAt(const QModelIndex& index) const {
  return nodes_[index.isValid() ? index.internalId() : 0];
}

const GroupModel::Summary& GroupModel::summaryAt(const QModelIndex& index) const {
  const auto [entry, isNew] = summaries_.try_emplace(index.internalId());
  Summary& summary = entry->second;
  const std::vector<std::size_t>& tensors = nodeAt(index).tensors;
  if (!isNew || !store_.assignment(tensors.front())) return summary;

  const Scheme* shared = nullptr;
  bool mixed = false;
  std::int64_t bytes = 0;
  Statistics sums;
  for (const std::size_t tensor : tensors) {
    const Assignment& assignment = *store_.assignment(tensor);
    bytes += assignment.bytes;
    if (!assignment.scheme) continue;
    mixed = mixed || (shared && *shared != *assignment.scheme);
    shared = &*assignment.scheme;
    summary.stale = summary.stale || store_.isStale(tensor);
    if (const Statistics* statistics = store_.statistics(tensor)) {
      sums.count += statistics->count;
      sums.weightSquares += statistics->weightSquares;
      sums.errorSquares += statistics->errorSquares;
    }
  }
  summary.scheme = mixed ? "mixed" : shared ? toQString(shortName(*shared)) : "kept";
  summary.size = bytesText(bytes);
  summary.sqnr = shared ? sqnrText(sums) : "";
  return summary;
}

}  // namespace quantscope
