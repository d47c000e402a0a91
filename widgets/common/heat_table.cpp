#include "widgets/common/heat_table.h"

#include <QHeaderView>
#include <QKeyEvent>
#include <QPainter>
#include <QStandardItemModel>
#include <QStyledItemDelegate>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "engine/inspect/color_scale.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

enum CellRole { Detail = Qt::UserRole, Heat, Marked };

/// Differences of a fraction of a decibel do not deserve the whole scale.
constexpr double kLeastSpanDb = 3;
constexpr int kHeatPadding = 10;

class HeatDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  void paint(QPainter* painter, const QStyleOptionViewItem& option,
             const QModelIndex& index) const override {
    const QString text = index.data().toString();
    if (text.isEmpty()) return;
    const QVariant heat = index.data(Heat);
    const QColor fill = heat.isValid() ? QColor(magnitudeColor(heat.toDouble())) : theme().window;
    const QColor ink =
        !heat.isValid() ? theme().text : QColor(heat.toDouble() > 0.55 ? Qt::black : Qt::white);
    const QRectF box = QRectF(option.rect).adjusted(1, 1, -1, -1);
    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(Qt::NoPen);
    painter->setBrush(fill);
    painter->drawRoundedRect(box, 3, 3);
    painter->setBrush(Qt::NoBrush);
    if (index.data(Marked).toBool()) {
      painter->setPen(QPen(okabe_ito::kVermilion, 3));
      painter->drawRoundedRect(box.adjusted(0.5, 0.5, -0.5, -0.5), 3, 3);
    }
    if (option.state.testFlag(QStyle::State_HasFocus)) {
      painter->setPen(QPen(ink, 1, Qt::DashLine));
      painter->drawRect(box.adjusted(2.5, 2.5, -2.5, -2.5));
    }
    painter->setPen(ink);
    paintTexts(*painter, box, option.font, text, index.data(Detail).toString());
    painter->restore();
  }

 private:
  /// The detail stands beside the text where there is room, and else below it.
  static void paintTexts(QPainter& painter, QRectF box, const QFont& font, const QString& text,
                         const QString& detail) {
    painter.setFont(font);
    if (detail.isEmpty()) return painter.drawText(box, Qt::AlignCenter, text);
    const int width = QFontMetrics(font).horizontalAdvance(text);
    const int both = width + kHeatPadding + QFontMetrics(smallFont()).horizontalAdvance(detail);
    QRectF first = box;
    QRectF second = box;
    if (both + 2 * kHeatPadding < box.width()) {
      first.setLeft(box.center().x() - both / 2.0);
      first.setWidth(width);
      second.setLeft(first.right() + kHeatPadding);
      second.setRight(first.left() + both);
    } else {
      first.translate(0, -0.42 * QFontMetrics(smallFont()).height());
      second.translate(0, 0.45 * QFontMetrics(font).height());
    }
    painter.drawText(first, Qt::AlignCenter | Qt::TextDontClip, text);
    painter.setFont(smallFont());
    painter.drawText(second, Qt::AlignCenter | Qt::TextDontClip, detail);
  }
};

std::pair<double, double> sqnrRange(const std::vector<HeatTable::Row>& rows) {
  double lowest = HUGE_VAL;
  double highest = -HUGE_VAL;
  for (const HeatTable::Row& row : rows) {
    for (const HeatTable::Cell& cell : row.cells) {
      lowest = std::min(lowest, cell.sqnrDb.value_or(lowest));
      highest = std::max(highest, cell.sqnrDb.value_or(highest));
    }
  }
  return {std::min(lowest, highest - kLeastSpanDb), highest};
}

}  // namespace

HeatTable::HeatTable(const QString& name, const QString& title)
    : cells_(new QStandardItemModel(this)) {
  setObjectName(name);
  setAccessibleName(title);
  setProperty("plot", true);
  setModel(cells_);
  setItemDelegate(new HeatDelegate(this));
  setShowGrid(false);
  setCornerButtonEnabled(false);
  setEditTriggers(NoEditTriggers);
  setSelectionMode(NoSelection);
  setTabKeyNavigation(false);
  setStyleSheet(
      "QHeaderView::section { border: none; padding: 0 4px; }"
      "QTableCornerButton::section { border: none; background: transparent; }");
  for (QHeaderView* header : {horizontalHeader(), verticalHeader()}) {
    header->setSectionsClickable(false);
    header->setSectionResizeMode(QHeaderView::Fixed);
    header->setMinimumSectionSize(1);
    header->setDefaultAlignment(Qt::AlignCenter);
  }
  connect(this, &QTableView::clicked, this,
          [this](const QModelIndex& index) { emit chosen(index.row(), index.column()); });
}

void HeatTable::setCells(const QStringList& columns, const std::vector<Row>& rows) {
  const auto [lowest, highest] = sqnrRange(rows);
  const QFontMetrics detailMetrics(smallFont());
  cells_->setRowCount(static_cast<int>(rows.size()));
  cells_->setColumnCount(static_cast<int>(columns.size()));
  cells_->setHorizontalHeaderLabels(columns);
  leastWidths_.clear();
  for (const QString& title : columns)
    leastWidths_.push_back(fontMetrics().horizontalAdvance(title));
  hasDetails_ = false;
  QStringList titles;
  for (int row = 0; row < std::ssize(rows); ++row) {
    titles << rows[row].title;
    for (int column = 0; column < columns.size(); ++column) {
      const Cell cell = column < std::ssize(rows[row].cells) ? rows[row].cells[column] : Cell();
      if (cells_->item(row, column) == nullptr) cells_->setItem(row, column, new QStandardItem);
      QStandardItem& item = *cells_->item(row, column);
      item.setText(cell.text);
      item.setEnabled(!cell.text.isEmpty());
      item.setToolTip(cell.tip.isEmpty() ? QString() : plainToolTip(cell.tip));
      item.setAccessibleText(cell.tip.join(". "));
      item.setData(cell.detail, Detail);
      item.setData(cell.marked, Marked);
      item.setData(
          cell.sqnrDb ? QVariant((highest - *cell.sqnrDb) / (highest - lowest)) : QVariant(), Heat);
      hasDetails_ = hasDetails_ || !cell.detail.isEmpty();
      leastWidths_[column] =
          std::max({leastWidths_[column], fontMetrics().horizontalAdvance(cell.text),
                    detailMetrics.horizontalAdvance(cell.detail)});
    }
  }
  cells_->setVerticalHeaderLabels(titles);
  updateGeometries();
  fitSections();
}

void HeatTable::keyPressEvent(QKeyEvent* event) {
  const int key = event->key();
  if (key != Qt::Key_Return && key != Qt::Key_Enter && key != Qt::Key_Space) {
    return QTableView::keyPressEvent(event);
  }
  if (currentIndex().flags().testFlag(Qt::ItemIsEnabled)) {
    emit chosen(currentIndex().row(), currentIndex().column());
  }
}

void HeatTable::resizeEvent(QResizeEvent* event) {
  QTableView::resizeEvent(event);
  fitSections();
}

void HeatTable::fitSections() {
  const int rows = cells_->rowCount();
  const auto columns = static_cast<int>(leastWidths_.size());
  if (rows == 0 || columns == 0) return;
  // Columns are alike where there is room for that, so that they hold still while cells fill in.
  const int even = viewport()->width() / columns;
  const int widest = std::ranges::max(leastWidths_);
  const int slack =
      viewport()->width() - std::accumulate(leastWidths_.begin(), leastWidths_.end(), 0);
  for (int column = 0; column < columns; ++column) {
    const int own = leastWidths_[column] + std::max(slack / columns, kHeatPadding);
    setColumnWidth(column, even >= widest + kHeatPadding ? even : own);
  }
  const int line = fontMetrics().height();
  const bool stacked = hasDetails_ && even < 2 * widest + 4 * kHeatPadding;
  verticalHeader()->setDefaultSectionSize(
      std::clamp(viewport()->height() / rows, stacked ? 2 * line + 1 : line + 5, 4 * line));
}

}  // namespace quantscope
