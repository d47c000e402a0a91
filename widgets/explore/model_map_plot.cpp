#include "widgets/explore/model_map_plot.h"

#include <qcustomplot.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/plots/pinned.h"

namespace quantscope {
namespace {

constexpr double kNoError = std::numeric_limits<double>::infinity();
constexpr int kMapThrottleMs = 60;
constexpr double kTallestCell = 44;
constexpr int kColorBarHeight = 8;

QFontMetrics mapLabelMetrics() { return QFontMetrics(smallFont()); }

int widestOf(const std::vector<std::string>& labels) {
  const QFontMetrics metrics = mapLabelMetrics();
  int widest = 0;
  for (const std::string& label : labels) {
    widest = std::max(widest, metrics.horizontalAdvance(toQString(label)) + 1);
  }
  return widest;
}

}  // namespace

ModelMapPlot::ModelMapPlot(const ResultStore& store, const ResultStore& pinned,
                           Selection& selection)
    : Plot("modelMap", "Model",
           "The quantized tensors by depth and role. Brighter is worse, and a dot marks the "
           "worst. Click a cell, or use the arrow keys; Home goes to the worst."),
      store_(store),
      pinned_(pinned),
      selection_(selection) {
  canvas().xAxis->setVisible(false);
  canvas().yAxis->setVisible(false);
  canvas().setCursor(Qt::PointingHandCursor);
  setFocusPolicy(Qt::StrongFocus);
  throttle_.setSingleShot(true);
  connect(&throttle_, &QTimer::timeout, this, &ModelMapPlot::redraw);
  for (const ResultStore* watched : {&store, &pinned}) {
    connect(watched, &ResultStore::changed, this, [this] {
      if (isVisible() && !throttle_.isActive()) throttle_.start(kMapThrottleMs);
    });
  }
  connect(&store, &ResultStore::modelChanged, this, [this] { setMap({}); });
  connect(&selection, &Selection::tensorChanged, this, &ModelMapPlot::redrawOverlay);
  redraw();
}

void ModelMapPlot::setMap(ModelMap map) {
  map_ = std::move(map);
  redraw();
}

void ModelMapPlot::setMeasure(Measure measure) {
  measure_ = measure;
  redraw();
}

std::optional<QRectF> ModelMapPlot::cellOf(std::size_t tensor) const {
  const auto cell = cellHolding(tensor);
  return cell ? std::optional(boxOf(map_.cells[*cell], grid())) : std::nullopt;
}

std::vector<ModelMapPlot::Shade> ModelMapPlot::shadesOf(const ResultStore& store) const {
  std::vector<Shade> shades;
  for (const ModelMap::Cell& cell : map_.cells) {
    Shade& shade = shades.emplace_back(Shade{cell.tensors.front(), kNoError});
    for (const std::size_t tensor : cell.tensors) {
      const auto sums =
          store.statistics(tensor) ? errorBy(measure_, *store.result(tensor)) : std::nullopt;
      const double sqnr = sums ? sums->sqnrDb().value_or(kNoError) : kNoError;
      if (sqnr < shade.sqnrDb) shade = {tensor, sqnr};
    }
  }
  return shades;
}

void ModelMapPlot::draw() {
  shades_ = shadesOf(store_);
  pinnedShades_ = isPinned(store_, &pinned_) ? shadesOf(pinned_) : std::vector<Shade>();
  colors_ = {};
  for (const std::vector<Shade>* shades : {&shades_, &pinnedShades_}) {
    std::vector<double> sqnrs(shades->size());
    std::ranges::transform(*shades, sqnrs.begin(), &Shade::sqnrDb);
    colors_.cover(std::move(sqnrs));
  }
  const auto worst = std::ranges::min_element(shades_, {}, &Shade::sqnrDb);
  worstCell_.reset();
  if (worst != shades_.end() && std::isfinite(worst->sqnrDb)) worstCell_ = worst - shades_.begin();
  setNote(worstCell_ ? "worst " + textOf(worst->sqnrDb, store_) : QString());
  setLegend(pinnedShades_.empty()
                ? Legend()
                : Legend{{kPinnedName, Mark::LeftPart}, {kCurrentName, Mark::RightPart}});
  const bool none = store_.isComplete() && store_.totals()->quantizedTensors == 0;
  setPlaceholder(none ? "No tensor is quantized." : map_.cells.empty() ? "No results yet." : "");
}

QColor ModelMapPlot::colorOf(double sqnrDb) const {
  return std::isfinite(sqnrDb) ? QColor(colors_.of(sqnrDb)) : theme().line;
}

/// The decibels of a divergence are only a scale, so it is given as a share of the store's.
QString ModelMapPlot::textOf(double sqnrDb, const ResultStore& store, int decimals) const {
  if (measure_ != Measure::Divergence) return decibelText(sqnrDb, decimals);
  const double total = store.totals() ? store.totals()->predictedKl.value_or(0) : 0;
  return total > 0 ? numberText(100 * std::pow(10, -sqnrDb / 10) / total, decimals + 1) + '%' : "…";
}

int ModelMapPlot::rowLabelWidth() const {
  return std::min(widestOf(map_.rows), canvas().viewport().width() * 2 / 5);
}

bool ModelMapPlot::turnsColumnLabels() const {
  const int room = canvas().viewport().width() - rowLabelWidth() - 7;
  return (widestOf(map_.columns) + 2) * std::ssize(map_.columns) > room;
}

QRectF ModelMapPlot::grid() const {
  const QRect all = canvas().viewport();
  const int line = mapLabelMetrics().height();
  const int labels =
      turnsColumnLabels() ? std::min(widestOf(map_.columns), all.height() / 5) : line;
  QRectF area = all.adjusted(rowLabelWidth() + 5, labels + 3 + (legend().empty() ? 0 : line + 2),
                             -2, -(line + kColorBarHeight + 10));
  area.setHeight(std::min(area.height(), kTallestCell * static_cast<double>(map_.rows.size())));
  return area;
}

QRectF ModelMapPlot::boxOf(const ModelMap::Cell& cell, const QRectF& grid) const {
  const double height = grid.height() / static_cast<double>(map_.rows.size());
  const bool whole = cell.column == ModelMap::kWholeRow;
  const double width = grid.width() / (whole ? 1 : static_cast<double>(map_.columns.size()));
  // On whole pixels, so that all gaps are alike.
  const auto corner = [&](int column, int row) {
    return QPointF(std::round(grid.left() + column * width), std::round(grid.top() + row * height));
  };
  const int column = whole ? 0 : cell.column;
  return QRectF(corner(column, cell.row), corner(column + 1, cell.row + 1))
      .adjusted(0, 0, -1, height > 5 ? -1 : 0);
}

void ModelMapPlot::paint(QPainter& painter) const {
  if (map_.cells.empty()) return;
  const QRectF area = grid();
  paintLabels(painter, area);
  for (std::size_t cell = 0; cell < shades_.size(); ++cell) {
    QRectF box = boxOf(map_.cells[cell], area);
    if (!pinnedShades_.empty()) {
      const double part = std::round(box.width() / 3);
      painter.fillRect(QRectF(box.topLeft(), QSizeF(part, box.height())),
                       colorOf(pinnedShades_[cell].sqnrDb));
      box.setLeft(box.left() + part);
    }
    const bool stale = store_.isStale(shades_[cell].tensor);
    painter.fillRect(box, withOpacity(colorOf(shades_[cell].sqnrDb), stale ? kStaleOpacity : 1));
    if (cell != worstCell_) continue;
    paintMark(painter, box.center(), Mark::Dot, QColor(Qt::gray).darker(400), 3);
  }
  if (!std::isfinite(colors_.worstDb)) return;

  const QRect bar(2, qRound(area.bottom()) + 7, canvas().viewport().width() - 4, kColorBarHeight);
  const QRect below(bar.left(), bar.bottom() + 2, bar.width(), mapLabelMetrics().height());
  paintColorBar(painter, bar);
  painter.setPen(theme().muted);
  const bool shares = measure_ == Measure::Divergence;
  painter.drawText(below, Qt::AlignLeft,
                   (shares ? "≤ " : "≥ ") + textOf(colors_.bestDb, store_, 1));
  painter.drawText(below, Qt::AlignHCenter, shares ? "Share of KL" : "SQNR");
  painter.drawText(below, Qt::AlignRight, textOf(colors_.worstDb, store_, 1));
}

void ModelMapPlot::paintLabels(QPainter& painter, const QRectF& grid) const {
  const QFontMetrics metrics = mapLabelMetrics();
  const double line = metrics.height();
  const double height = grid.height() / static_cast<double>(map_.rows.size());
  const auto stride = static_cast<std::size_t>(std::ceil(0.8 * line / std::max(height, 0.1)));
  const int room = rowLabelWidth();
  painter.setPen(theme().muted);
  for (std::size_t row = 0; row < map_.rows.size(); row += stride) {
    const double middle = grid.top() + (static_cast<double>(row) + 0.5) * height;
    painter.drawText(QRectF(0, middle - line / 2, room + 1, line), Qt::AlignRight,
                     metrics.elidedText(toQString(map_.rows[row]), Qt::ElideMiddle, room));
  }

  const bool turned = turnsColumnLabels();
  const double width = grid.width() / static_cast<double>(map_.columns.size());
  const int length = canvas().viewport().height() / 5;
  const auto step =
      static_cast<std::size_t>(turned ? std::ceil(0.75 * line / std::max(width, 0.1)) : 1);
  for (std::size_t column = 0; column < map_.columns.size(); column += step) {
    const QString label = toQString(map_.columns[column]);
    painter.save();
    painter.translate(grid.left() + (static_cast<double>(column) + 0.5) * width, grid.top() - 3);
    if (turned) {
      painter.rotate(-90);
      painter.drawText(QRectF(0, -line / 2, length, line), Qt::AlignLeft,
                       metrics.elidedText(label, Qt::ElideLeft, length));
    } else {
      painter.drawText(QRectF(-width, -line, 2 * width, line), Qt::AlignHCenter, label);
    }
    painter.restore();
  }
}

void ModelMapPlot::paintOverlay(QPainter& painter) const {
  const auto cell = cellHolding(selection_.tensor());
  if (!cell) return;
  const QRectF box = boxOf(map_.cells[*cell], grid());
  painter.setPen(QPen(theme().surface, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  painter.drawRect(box);
  painter.setPen(QPen(okabe_ito::kVermilion, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  painter.drawRect(box.adjusted(-1, -1, 1, 1));
}

QString ModelMapPlot::describe(QPointF point) const {
  const auto cell = cellAt(point);
  if (!cell) return {};
  const std::size_t tensor = shades_[*cell].tensor;
  const auto figureOf = [this](const ResultStore& store, const Shade& shade) -> QString {
    if (!store.statistics(shade.tensor)) return "no result";
    const TensorResult& result = *store.result(shade.tensor);
    const QString unit = measure_ == Measure::Divergence ? " of the predicted KL" : "";
    return toQString(shortName(result.assignment.scheme)) + ", " +
           (std::isfinite(shade.sqnrDb) ? textOf(shade.sqnrDb, store) + unit
            : errorBy(measure_, result) ? "exact"
                                        : "not calibrated");
  };
  QStringList lines{toQString(store_.info(tensor).name), figureOf(store_, shades_[*cell])};
  if (!pinnedShades_.empty() && isPinned(store_, &pinned_)) {
    lines << QString(kPinnedName) + ": " + figureOf(pinned_, pinnedShades_[*cell]);
  }
  const auto count = std::ssize(map_.cells[*cell].tensors);
  if (count > 1) lines << "The worst of " + countText(count, "tensor");
  return plainToolTip(lines);
}

std::optional<std::size_t> ModelMapPlot::cellAt(QPointF point) const {
  const QRectF area = grid();
  for (std::size_t cell = 0; cell < map_.cells.size(); ++cell) {
    if (boxOf(map_.cells[cell], area).adjusted(0, 0, 1, 1).contains(point)) return cell;
  }
  return std::nullopt;
}

std::optional<std::size_t> ModelMapPlot::cellHolding(std::optional<std::size_t> tensor) const {
  for (std::size_t cell = 0; tensor && cell < map_.cells.size(); ++cell) {
    if (std::ranges::count(map_.cells[cell].tensors, *tensor) > 0) return cell;
  }
  return std::nullopt;
}

void ModelMapPlot::select(std::size_t cell) {
  const std::size_t tensor = shades_[cell].tensor;
  const Statistics* statistics = store_.statistics(tensor);
  selection_.select(tensor, statistics ? statistics->maxErrorAt : 0);
}

void ModelMapPlot::keyPressEvent(QKeyEvent* event) {
  const int key = event->key();
  const int across = (key == Qt::Key_Right) - (key == Qt::Key_Left);
  const int down = (key == Qt::Key_Down) - (key == Qt::Key_Up);
  if (map_.cells.empty() || (across == 0 && down == 0 && key != Qt::Key_Home)) {
    return Plot::keyPressEvent(event);
  }
  const auto from = cellHolding(selection_.tensor());
  std::size_t to = key == Qt::Key_Home ? worstCell_.value_or(0) : from.value_or(0);
  int least = std::numeric_limits<int>::max();
  for (std::size_t cell = 0; from && key != Qt::Key_Home && cell < map_.cells.size(); ++cell) {
    const int rows = map_.cells[cell].row - map_.cells[*from].row;
    const int columns = map_.cells[cell].column - map_.cells[*from].column;
    const bool ahead = down != 0 ? rows * down > 0 : rows == 0 && columns * across > 0;
    const int distance = std::abs(rows) * 2 * ModelMap::kMostColumns + std::abs(columns);
    if (!ahead || distance >= least) continue;
    least = distance;
    to = cell;
  }
  select(to);
  announce(boxOf(map_.cells[to], grid()).center());
}

void ModelMapPlot::showEvent(QShowEvent* event) {
  Plot::showEvent(event);
  redraw();
}

void ModelMapPlot::press(QPointF point) {
  if (const auto cell = cellAt(point)) select(*cell);
}

}  // namespace quantscope
