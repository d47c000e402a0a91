#include "widgets/layers/layer_model.h"

#include <QRegularExpression>
#include <algorithm>

#include "engine/model/tensor_titles.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Bars share one scale that holds 8 bits, so that they grow and shrink with the bit width.
constexpr double kUsualFullBarDb = 50;

int alignmentOf(const LayerColumn& column) {
  return static_cast<int>((column.alignment | Qt::AlignVCenter).toInt());
}

/// A colour that most rows have warns of nothing. The summary counts them.
bool areFallbacksRare(const ResultStore& store) {
  const Totals* totals = store.totalFigures();
  return totals && 2 * totals->fallbackTensors <= totals->quantizedTensors;
}

}  // namespace

LayerModel::LayerModel(const ResultStore& store, const ResultStore& pinned, QObject* parent)
    : QAbstractTableModel(parent), store_(store), pinned_(pinned), fullBarDb_(kUsualFullBarDb) {
  connect(&store, &ResultStore::modelChanged, this, &LayerModel::rebuild);
  connect(&store, &ResultStore::planned, this, &LayerModel::refilterByPlan);
  connect(&store, &ResultStore::estimated, this, &LayerModel::fitBars);
  connect(&store, &ResultStore::completed, this, [this] {
    fitBars();
    refilterByPlan();
    if (layerColumns()[sortColumn_].source != LayerColumn::Source::Model)
      sort(sortColumn_, sortOrder_);
  });
  connect(&pinned, &ResultStore::completed, this, [this] {
    if (layerColumns()[sortColumn_].isChange) sort(sortColumn_, sortOrder_);
  });
  for (const ResultStore* watched : {&store, &pinned}) {
    connect(watched, &ResultStore::changed, this, [this] {
      if (!rows_.empty()) emit dataChanged(index(0, 0), index(rowCount() - 1, columnCount() - 1));
    });
  }
  rebuild();
}

void LayerModel::setFilter(const QString& text, bool quantizedOnly) {
  filter_ = text;
  quantizedOnly_ = quantizedOnly;
  rebuild();
}

std::optional<int> LayerModel::rowOf(std::size_t tensor) const {
  const auto found = std::find(rows_.begin(), rows_.end(), tensor);
  if (found == rows_.end()) return std::nullopt;
  return static_cast<int>(found - rows_.begin());
}

int LayerModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(rows_.size());
}

int LayerModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(layerColumns().size());
}

QVariant LayerModel::data(const QModelIndex& index, int role) const {
  // A view may still ask for rows of the model before, while it learns of the next.
  if (!index.isValid() || tensorAt(index.row()) >= store_.size()) return {};
  const std::size_t tensor = tensorAt(index.row());
  const LayerColumn& column = layerColumns()[index.column()];
  const LayerCell cell{store_, pinned_, tensor, column.metric};
  switch (role) {
    case Qt::DisplayRole:
      return column.textOf(cell);
    case Qt::ToolTipRole:
      return toolTipOf(cell);
    case Qt::TextAlignmentRole:
      return alignmentOf(column);
    case Qt::DecorationRole: {
      const ResultPointer& result = store_.result(tensor);
      const bool warned = column.key == "name" && result && !result->warnings.empty();
      return warned ? QVariant(warningIcon_) : QVariant();
    }
    case BarRole: {
      const double full = column.key == sqnrMetric().key          ? fullBarDb_
                          : column.key == predictedKlMetric().key ? fullBarKl_
                                                                  : 0;
      const auto value = full > 0 ? column.valueOf(cell) : std::nullopt;
      return value ? QVariant(std::clamp(*value / full, 0.0, 1.0)) : QVariant();
    }
    case StaleRole:
      if (!store_.isPlanned()) return column.source != LayerColumn::Source::Model;
      // A share is of the total, which comes last.
      if (column.key == predictedKlMetric().key && !store_.isKept(tensor))
        return store_.areTotalFiguresStale();
      return column.source == LayerColumn::Source::Results && !store_.isKept(tensor) &&
             store_.areFiguresStale(tensor);
    case FallbackRole:
      return column.key == "scheme" && cell.assignment() && cell.assignment()->fallbackFrom &&
             areFallbacksRare(store_);
    case KeptRole:
      return store_.isKept(tensor);
    default:
      return {};
  }
}

QVariant LayerModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= columnCount()) return {};
  const LayerColumn& column = layerColumns()[section];
  if (role == Qt::DisplayRole) return column.title;
  if (role == Qt::ToolTipRole) return plainToolTip({column.help});
  if (role == Qt::TextAlignmentRole) return alignmentOf(column);
  return {};
}

void LayerModel::sort(int column, Qt::SortOrder order) {
  sortColumn_ = column < 0 ? columnOf("name") : column;
  sortOrder_ = order;
  emit layoutAboutToBeChanged({}, VerticalSortHint);
  const std::vector<std::size_t> before = rows_;
  arrange(rows_);
  std::vector<int> rowOfTensor(store_.size());
  for (int row = 0; row < rowCount(); ++row) rowOfTensor[tensorAt(row)] = row;
  for (const QModelIndex& held : persistentIndexList()) {
    const int row = rowOfTensor[before[static_cast<std::size_t>(held.row())]];
    changePersistentIndex(held, index(row, held.column()));
  }
  emit layoutChanged({}, VerticalSortHint);
}

std::vector<std::size_t> LayerModel::matchingTensors() const {
  std::vector<QRegularExpression> words;
  for (const QString& word : filter_.split(' ', Qt::SkipEmptyParts)) {
    words.emplace_back(QRegularExpression::escape(word).replace("\\*", ".*"),
                       QRegularExpression::CaseInsensitiveOption);
  }
  const LayerColumn& names = layerColumns()[columnOf("name")];
  std::vector<std::size_t> tensors;
  for (std::size_t tensor = 0; tensor < store_.size(); ++tensor) {
    if (quantizedOnly_ && !store_.isQuantized(tensor)) continue;
    if (words.empty() && isGraphConstant(store_.model()->catalogue(), store_.info(tensor)))
      continue;
    const QString name = words.empty() ? QString() : textOf(tensor, names);
    const auto occurs = [&](const QRegularExpression& word) { return name.contains(word); };
    if (std::all_of(words.begin(), words.end(), occurs)) tensors.push_back(tensor);
  }
  return tensors;
}

void LayerModel::arrange(std::vector<std::size_t>& tensors) const {
  const bool ascending = sortOrder_ == Qt::AscendingOrder;
  std::sort(tensors.begin(), tensors.end());  // The catalogue is in natural order.
  const LayerColumn& column = layerColumns()[sortColumn_];
  if (column.key == "name") {
    if (!ascending) std::reverse(tensors.begin(), tensors.end());
    return;
  }

  struct Key {
    std::optional<double> value;
    QString text;
  };
  std::vector<Key> keys(store_.size());
  for (const std::size_t tensor : tensors) {
    keys[tensor] = column.valueOf ? Key{column.valueOf({store_, pinned_, tensor, column.metric})}
                                  : Key{0.0, textOf(tensor, column)};
  }
  std::stable_sort(tensors.begin(), tensors.end(), [&](std::size_t left, std::size_t right) {
    // Rows without the figure come last in both directions.
    if (!keys[left].value || !keys[right].value) return keys[left].value.has_value();
    const Key& first = keys[ascending ? left : right];
    const Key& second = keys[ascending ? right : left];
    return first.value != second.value ? first.value < second.value : first.text < second.text;
  });
}

void LayerModel::rebuild() {
  beginResetModel();
  rows_ = matchingTensors();
  arrange(rows_);
  endResetModel();
}

void LayerModel::refilterByPlan() {
  if (!quantizedOnly_) return;
  std::vector<std::size_t> shown = rows_;
  std::sort(shown.begin(), shown.end());
  if (shown != matchingTensors()) rebuild();
}

void LayerModel::fitBars() {
  const auto overall = store_.totalFigures()->statistics.sqnrDb();
  fullBarDb_ = std::max(kUsualFullBarDb, 1.05 * overall.value_or(0));
  fullBarKl_ = 0;
  if (!store_.totalFigures()->predictedKl) return;
  for (std::size_t tensor = 0; tensor < store_.size(); ++tensor) {
    const TensorResult* figures = store_.figures(tensor);
    if (figures) fullBarKl_ = std::max(fullBarKl_, figures->predictedKl.value_or(0));
  }
}

}  // namespace quantscope
