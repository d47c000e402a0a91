#include "widgets/layers/layer_model.h"

#include <QRegularExpression>
#include <algorithm>

#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Bars share one scale that holds 8 bits, so that they grow and shrink with the bit width.
constexpr double kUsualFullBarDb = 50;

int alignmentOf(int column) {
  const bool figure = column >= LayerModel::Bits && column != LayerModel::Sqnr;
  return static_cast<int>((figure ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
}

}  // namespace

LayerModel::LayerModel(const ResultStore& store, const ResultStore& pinned, QObject* parent)
    : QAbstractTableModel(parent),
      store_(store),
      columns_(store, pinned),
      fullBarDb_(kUsualFullBarDb) {
  connect(&store, &ResultStore::modelChanged, this, [this] {
    columns_.noteModel();
    rebuild();
  });
  connect(&store, &ResultStore::planned, this, &LayerModel::refilterByPlan);
  connect(&store, &ResultStore::completed, this, [this] {
    fitBars();
    refilterByPlan();
    if (sortColumn_ > Shape) sort(sortColumn_, sortOrder_);
  });
  connect(&pinned, &ResultStore::completed, this, [this] {
    if (sortColumn_ >= SizeChange) sort(sortColumn_, sortOrder_);
  });
  for (const ResultStore* watched : {&store, &pinned}) {
    connect(watched, &ResultStore::changed, this, [this] {
      if (!rows_.empty()) emit dataChanged(index(0, 0), index(rowCount() - 1, ColumnCount - 1));
    });
  }
  columns_.noteModel();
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
  return parent.isValid() ? 0 : ColumnCount;
}

QVariant LayerModel::data(const QModelIndex& index, int role) const {
  // A view may still ask for rows of the model before, while it learns of the next.
  if (!index.isValid() || tensorAt(index.row()) >= store_.size()) return {};
  const std::size_t tensor = tensorAt(index.row());
  const bool kept = store_.assignment(tensor) && !store_.isQuantized(tensor);
  switch (role) {
    case Qt::DisplayRole:
      return columns_.textOf(tensor, index.column());
    case Qt::ToolTipRole:
      return columns_.toolTipOf(tensor);
    case Qt::TextAlignmentRole:
      return alignmentOf(index.column());
    case Qt::DecorationRole: {
      const ResultPointer& result = store_.result(tensor);
      const bool warned = index.column() == Name && result && !result->warnings.empty();
      return warned ? QVariant(warningIcon_) : QVariant();
    }
    case BarRole: {
      const auto sqnr = index.column() == Sqnr ? columns_.valueOf(tensor, Sqnr) : std::nullopt;
      return sqnr ? QVariant(std::clamp(*sqnr / fullBarDb_, 0.0, 1.0)) : QVariant();
    }
    case StaleRole:
      // The plan gives schemes and sizes long before the errors come.
      return !store_.isPlanned() ? index.column() >= SchemeText
                                 : index.column() >= Sqnr && index.column() != SizeChange &&
                                       !kept && store_.isStale(tensor);
    case FallbackRole:
      return index.column() == SchemeText && store_.assignment(tensor) &&
             store_.assignment(tensor)->fallbackFrom;
    case KeptRole:
      return kept;
    default:
      return {};
  }
}

QVariant LayerModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount) return {};
  if (role == Qt::DisplayRole) return columns_.titleOf(section);
  if (role == Qt::ToolTipRole) return plainToolTip({columns_.explanationOf(section)});
  if (role == Qt::TextAlignmentRole) return alignmentOf(section);
  return {};
}

void LayerModel::sort(int column, Qt::SortOrder order) {
  sortColumn_ = std::max<int>(column, Name);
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
  std::vector<std::size_t> tensors;
  for (std::size_t tensor = 0; tensor < store_.size(); ++tensor) {
    if (quantizedOnly_ && !store_.isQuantized(tensor)) continue;
    const QString name = words.empty() ? QString() : columns_.textOf(tensor, Name);
    const auto occurs = [&](const QRegularExpression& word) { return name.contains(word); };
    if (std::all_of(words.begin(), words.end(), occurs)) tensors.push_back(tensor);
  }
  return tensors;
}

void LayerModel::arrange(std::vector<std::size_t>& tensors) const {
  const bool ascending = sortOrder_ == Qt::AscendingOrder;
  std::sort(tensors.begin(), tensors.end());  // The catalogue is in natural order.
  if (sortColumn_ == Name) {
    if (!ascending) std::reverse(tensors.begin(), tensors.end());
    return;
  }

  struct Key {
    std::optional<double> value;
    QString text;
  };
  std::vector<Key> keys(store_.size());
  for (const std::size_t tensor : tensors) {
    keys[tensor] = sortColumn_ == SchemeText ? Key{0.0, columns_.textOf(tensor, SchemeText)}
                                             : Key{columns_.valueOf(tensor, sortColumn_), {}};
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
  const auto overall = store_.totals()->statistics.sqnrDb();
  fullBarDb_ = std::max(kUsualFullBarDb, 1.05 * overall.value_or(0));
}

}  // namespace quantscope
