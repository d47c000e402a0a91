#include "widgets/layers/layer_model.h"

#include <QRegularExpression>
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Bars share one scale that holds 8 bits, so that they grow and shrink with the bit width.
constexpr double kUsualFullBarDb = 50;

struct Heading {
  const char* title;
  const char* explanation;
};

constexpr std::array<Heading, LayerModel::ColumnCount> kHeadings{{
    {"Tensor", "Sorted by name, layer 2 comes before layer 10."},
    {"Shape", "Sorts by the number of weights."},
    {"Scheme",
     "How the tensor is stored. A kept tensor shows its own type. A fall-back "
     "replaces a scheme that does not fit the shape."},
    {"Bits", explain::kBitsPerWeight},
    {"Size", explain::kSize},
    {"SQNR", explain::kSqnr},
    {"Max error", explain::kMaxError},
}};

int alignmentOf(int column) {
  const bool figure =
      column == LayerModel::Bits || column == LayerModel::Size || column == LayerModel::MaxError;
  return static_cast<int>((figure ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
}

}  // namespace

LayerModel::LayerModel(const ResultStore& store, QObject* parent)
    : QAbstractTableModel(parent), store_(store), fullBarDb_(kUsualFullBarDb) {
  connect(&store, &ResultStore::modelChanged, this, &LayerModel::rebuild);
  connect(&store, &ResultStore::planned, this, &LayerModel::refilterByPlan);
  connect(&store, &ResultStore::completed, this, [this] {
    fitBars();
    refilterByPlan();
    if (sortColumn_ > Shape) sort(sortColumn_, sortOrder_);
  });
  connect(&store, &ResultStore::changed, this, [this] {
    if (!rows_.empty()) emit dataChanged(index(0, 0), index(rowCount() - 1, ColumnCount - 1));
  });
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
      return textOf(tensor, index.column());
    case Qt::ToolTipRole:
      return toolTipOf(tensor);
    case Qt::TextAlignmentRole:
      return alignmentOf(index.column());
    case Qt::DecorationRole: {
      const ResultPointer& result = store_.result(tensor);
      const bool warned = index.column() == Name && result && !result->warnings.empty();
      return warned ? QVariant(warningIcon_) : QVariant();
    }
    case BarRole: {
      const auto sqnr = index.column() == Sqnr ? valueOf(tensor, Sqnr) : std::nullopt;
      return sqnr ? QVariant(std::clamp(*sqnr / fullBarDb_, 0.0, 1.0)) : QVariant();
    }
    case StaleRole:
      return index.column() >= Sqnr && !kept && store_.isStale(tensor);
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
  const Heading& heading = kHeadings[static_cast<std::size_t>(section)];
  if (role == Qt::DisplayRole) return heading.title;
  if (role == Qt::ToolTipRole) return plainToolTip({heading.explanation});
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
    const QString name = words.empty() ? QString() : textOf(tensor, Name);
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
    keys[tensor] = sortColumn_ == SchemeText ? Key{0.0, textOf(tensor, SchemeText)}
                                             : Key{valueOf(tensor, sortColumn_), {}};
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

std::optional<double> LayerModel::valueOf(std::size_t tensor, int column) const {
  const auto weights = static_cast<double>(store_.info(tensor).elements());
  const Assignment* assignment = store_.assignment(tensor);
  const Statistics* statistics = store_.statistics(tensor);
  if (column == Shape) return weights;
  if (assignment && column == Size) return static_cast<double>(assignment->bytes);
  if (assignment && column == Bits && weights > 0) {
    return 8 * static_cast<double>(assignment->bytes) / weights;
  }
  if (statistics && column == MaxError) return statistics->maxError;
  if (statistics && column == Sqnr) {
    return statistics->sqnrDb().value_or(std::numeric_limits<double>::infinity());
  }
  return std::nullopt;
}

QString LayerModel::textOf(std::size_t tensor, int column) const {
  const TensorInfo& info = store_.info(tensor);
  if (column == Name) {
    return toQString(info.label.part.empty() ? info.name : info.name + " · " + info.label.text());
  }
  if (column == Shape) return shapeText(info.shape);

  const Assignment* assignment = store_.assignment(tensor);
  if (!assignment) return {};
  if (column == SchemeText) {
    const QString name =
        toQString(assignment->scheme ? shortName(assignment->scheme) : info.typeName);
    return assignment->fallbackFrom ? name + " (fall-back)" : name;
  }
  if (column == Size) return bytesText(assignment->bytes);
  if (column == Sqnr && !assignment->scheme) return "kept: " + toQString(assignment->reason);

  const auto value = valueOf(tensor, column);
  if (!value) return {};
  if (column == Sqnr) return sqnrText(*store_.statistics(tensor));
  return column == Bits ? QString::number(*value, 'f', 2) : numberText(*value);
}

QString LayerModel::toolTipOf(std::size_t tensor) const {
  const TensorInfo& info = store_.info(tensor);
  QStringList lines{textOf(tensor, Name), toQString(info.typeName) + ", " + shapeText(info.shape) +
                                              ", " + bytesText(info.storedBytes) + " in the file"};
  if (const Assignment* assignment = store_.assignment(tensor)) {
    if (assignment->scheme) lines << "Scheme: " + textOf(tensor, SchemeText);
    lines << reasonText(*assignment);
  }
  if (const ResultPointer& result = store_.result(tensor)) {
    for (const std::string& warning : result->warnings) lines << "Warning: " + toQString(warning);
  }
  return plainToolTip(lines);
}

}  // namespace quantscope
