#include "widgets/layers/layer_columns.h"

#include <algorithm>
#include <cmath>

#include "engine/model/tensor_titles.h"
#include "widgets/common/estimates.h"
#include "widgets/common/wording.h"
#include "widgets/plots/pinned.h"

namespace quantscope {
namespace {

using CellValue = std::optional<double>;

/// A saved analysis may be older than the metric, so there the results decide.
bool hasMetric(const ResultStore& store, const Metric& metric) {
  if (!metric.needs) return true;
  const ModelPointer& model = store.model();
  return model && (model->hasWeights() ? metric.needs(*model) : metric.isAmong(store.results()));
}

QString nameCellText(const LayerCell& cell) {
  const TensorInfo& info = cell.info();
  return toQString(info.label.part.empty() ? info.name : info.name + " · " + labelTextOf(info));
}

QString schemeCellText(const LayerCell& cell) {
  const Assignment* assignment = cell.assignment();
  if (!assignment) return {};
  const QString name =
      toQString(assignment->scheme ? shortName(assignment->scheme) : cell.info().typeName) +
      (cell.store.isRefined(cell.tensor) ? " ✓" : "");
  if (assignment->fallbackFrom) return name + " (fall-back)";
  return cell.info().tiedTo.empty() ? name : name + " (tied)";
}

CellValue sizeIn(const LayerCell& cell) {
  return cell.assignment() ? CellValue(cell.assignment()->bytes) : std::nullopt;
}

QString sizeCellText(const LayerCell& cell) {
  return cell.assignment() ? bytesText(cell.assignment()->bytes) : QString();
}

CellValue bitsIn(const LayerCell& cell) {
  const auto weights = static_cast<double>(cell.info().elements());
  return cell.assignment() && weights > 0 ? CellValue(8 * *sizeIn(cell) / weights) : std::nullopt;
}

QString bitsCellText(const LayerCell& cell) {
  return bitsIn(cell) ? QString::number(*bitsIn(cell), 'f', 2) : QString();
}

bool isSampledIn(const ResultStore& store, std::size_t tensor) {
  const TensorResult* figures = store.figures(tensor);
  return figures && figures->sampled;
}

CellValue metricIn(const LayerCell& cell) {
  const TensorResult* figures = cell.store.figures(cell.tensor);
  return figures ? figureOf(*cell.metric, *figures, figures->sampled) : std::nullopt;
}

QString metricCellText(const LayerCell& cell) {
  if (cell.metric == &sqnrMetric() && cell.store.isKept(cell.tensor)) {
    return "kept: " + toQString(cell.assignment()->reason);
  }
  return figureText(*cell.metric, metricIn(cell), isSampledIn(cell.store, cell.tensor));
}

QString shareCellText(const LayerCell& cell) {
  const Totals* totals = cell.store.totalFigures();
  if (!totals || !metricIn(cell)) return {};
  const CellValue share = cell.metric->shareOf(*cell.store.figures(cell.tensor), *totals);
  return share ? (totals->sampledTensors > 0 ? kAbout : "") + toQString(formatShare(*share)) : "";
}

/// The metric or, without one, the size. A kept tensor counts as exact.
CellValue comparedIn(const LayerCell& cell) {
  if (!cell.metric) return sizeIn(cell);
  return cell.store.isKept(cell.tensor) ? cell.metric->of({}).value_or(0) : metricIn(cell);
}

CellValue changeIn(const LayerCell& cell) {
  const auto& [store, pinned, tensor, metric] = cell;
  if (!isPinned(store, &pinned) || (store.isKept(tensor) && pinned.isKept(tensor))) return {};
  const CellValue now = comparedIn(cell);
  const CellValue before = comparedIn({pinned, pinned, tensor, metric});
  if (!now || !before) return std::nullopt;
  return metric ? changeBetween(*before, *now) : *now - *before;
}

QString changeCellText(const LayerCell& cell) {
  const CellValue change = changeIn(cell);
  if (!change) return {};
  if (!cell.metric) return bytesChangeText(std::llround(*change));
  const bool sampled =
      isSampledIn(cell.store, cell.tensor) || isSampledIn(cell.pinned, cell.tensor);
  return changeText(*cell.metric, *change, sampled);
}

QString changeHeadingOf(const Metric& metric) {
  if (&metric == &predictedKlMetric()) return "Δ KL";
  return "Δ " + (metric.needs ? QString("Error") : headingOf(metric));
}

std::vector<LayerColumn> makeLayerColumns() {
  using enum LayerColumn::Source;
  std::vector<LayerColumn> columns{
      {"name", "Tensor", "Sorted by name, layer 2 comes before layer 10.", Model, nameCellText,
       nullptr, "", Qt::AlignLeft},
      {"shape", "Shape", "Sorts by the number of weights.", Model,
       [](const LayerCell& cell) { return shapeText(cell.info().shape); },
       [](const LayerCell& cell) { return CellValue(cell.info().elements()); }, "", Qt::AlignLeft},
      {"scheme", "Scheme",
       "How the tensor is stored. A kept tensor shows its own type. A fall-back replaces a scheme "
       "that does not fit the shape. A tick marks a refined tensor.",
       Plan, schemeCellText, nullptr, "", Qt::AlignLeft},
      {"bits", "Bits", explain::kBitsPerWeight, Plan, bitsCellText, bitsIn, "00.00"},
      {"size", "Size", explain::kSize, Plan, sizeCellText, sizeIn, "0.000 MiB"}};
  for (const Metric* metric : metricsIn(Metric::kTables)) {
    if (metric == &predictedKlMetric()) {
      columns.push_back({metric->key, "Share of KL",
                         "The tensor's share of the predicted KL. " + toQString(metric->help),
                         Results, shareCellText, metricIn, "00.0% and a bar", Qt::AlignLeft,
                         metric});
      continue;
    }
    columns.push_back({metric->key, headingOf(*metric), toQString(metric->help), Results,
                       metricCellText, metricIn, widestText(*metric),
                       metric == &sqnrMetric() ? Qt::AlignLeft : Qt::AlignRight, metric});
  }
  columns.push_back({"Δsize", "Δ Size", "The size now, less that under the pinned setting A.", Plan,
                     changeCellText, changeIn, "+0.00 MiB", Qt::AlignRight, nullptr, true});
  for (const Metric* metric : metricsIn(Metric::kHeadline)) {
    columns.push_back({"Δ" + metric->key, changeHeadingOf(*metric),
                       toQString(metric->title) + " now, less that under A" +
                           (metric->unit == Metric::Unit::Percent ? ", in percentage points" : "") +
                           ". A kept tensor counts as exact.",
                       Results, changeCellText, changeIn, '+' + widestText(*metric), Qt::AlignRight,
                       metric, true});
  }
  return columns;
}

}  // namespace

bool LayerColumn::appliesTo(const ResultStore& store, const ResultStore& pinned) const {
  if (!isChange) return !metric || hasMetric(store, *metric);
  return isPinned(store, &pinned) &&
         (!metric || std::ranges::count(headlinesOf(store), metric) > 0);
}

const std::vector<LayerColumn>& layerColumns() {
  static const std::vector<LayerColumn> kColumns = makeLayerColumns();
  return kColumns;
}

int columnOf(std::string_view key) {
  const std::vector<LayerColumn>& columns = layerColumns();
  return static_cast<int>(std::ranges::find(columns, key, &LayerColumn::key) - columns.begin());
}

std::vector<const Metric*> headlinesOf(const ResultStore& store) {
  return shownHeadlines([&](const Metric& metric) { return hasMetric(store, metric); });
}

QString toolTipOf(const LayerCell& cell) {
  const auto& [store, pinned, tensor, ofColumn] = cell;
  const TensorInfo& info = cell.info();
  QStringList lines{nameCellText(cell), toQString(info.typeName) + ", " + shapeText(info.shape) +
                                            ", " + bytesText(info.storedBytes) + " in the file"};
  if (!info.exportName.empty()) lines << "Exported as " + toQString(info.exportName);
  if (info.turned) {
    lines << "Shown transposed from " + shapeText(info.sourceShape()) +
                 ", so that blocks run along the inputs";
  } else if (!info.rearranged.empty()) {
    lines << "For the target: " + toQString(info.rearranged);
  }
  if (!info.tiedTo.empty()) lines << "Tied to " + toQString(info.tiedTo);
  if (store.isQuantized(tensor)) {
    lines << "Scheme: " + schemeCellText(cell) << "Bits per weight: " + bitsCellText(cell);
  }
  if (store.isRefined(tensor)) lines << "Refined: error feedback chose its codes";
  if (cell.assignment()) lines << reasonText(*cell.assignment());
  const bool sampled = isSampledIn(store, tensor);
  for (const Metric* metric : metricsIn(Metric::kTables)) {
    const CellValue value = metricIn({store, pinned, tensor, metric});
    if (value) lines << toQString(metric->title) + ": " + figureText(*metric, value, sampled);
  }
  if (sampled) lines << QString(kAbout) + " marks an estimate from a sample of the weights";
  if (const Assignment* first = isPinned(store, &pinned) ? pinned.assignment(tensor) : nullptr) {
    const Statistics* statistics = pinned.statistics(tensor);
    lines << "A: " + toQString(shortName(first->scheme)) + ", " + bytesText(first->bytes) +
                 (statistics ? ", " + sqnrText(*statistics) : "");
  }
  if (const ResultPointer& result = store.result(tensor)) {
    for (const std::string& warning : result->warnings) lines << "Warning: " + toQString(warning);
  }
  return plainToolTip(lines);
}

}  // namespace quantscope
