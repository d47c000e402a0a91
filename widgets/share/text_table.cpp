#include "widgets/share/text_table.h"

#include <QApplication>
#include <QClipboard>
#include <QHeaderView>
#include <QKeyEvent>
#include <QStyledItemDelegate>
#include <algorithm>
#include <utility>

#include "engine/report/csv.h"
#include "widgets/common/controls.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Keeps a column of text off the numbers to its left.
constexpr QChar kColumnIndent(0x2003);

bool followsNumbers(const std::vector<TextTable::Heading>& headings, int column) {
  return column > 0 && headings[column - 1].isNumber && !headings[column].isNumber;
}

class IndentingDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  QString displayText(const QVariant& value, const QLocale&) const override {
    return kColumnIndent + value.toString();
  }
};

}  // namespace

class TextTable::Rows : public QAbstractTableModel {
 public:
  Rows(std::vector<Heading> headings, QObject* parent)
      : QAbstractTableModel(parent), headings_(std::move(headings)) {}

  void replace(int count, RowSource source) {
    beginResetModel();
    count_ = count;
    source_ = std::move(source);
    endResetModel();
  }

  QStringList cellsOf(int row) const { return source_(row); }

  int rowCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : count_; }

  int columnCount(const QModelIndex& parent) const override {
    return parent.isValid() ? 0 : static_cast<int>(headings_.size());
  }

  QVariant data(const QModelIndex& index, int role) const override {
    if (!index.isValid()) return {};
    if (role == Qt::DisplayRole) return cellsOf(index.row())[index.column()];
    if (role == Qt::ToolTipRole) return plainToolTip({cellsOf(index.row())[index.column()]});
    return role == Qt::TextAlignmentRole ? alignmentOf(index.column()) : QVariant();
  }

  QVariant headerData(int section, Qt::Orientation orientation, int role) const override {
    if (orientation != Qt::Horizontal) return {};
    if (role == Qt::DisplayRole) {
      const QString& heading = headings_[section].heading;
      return followsNumbers(headings_, section) ? kColumnIndent + heading : heading;
    }
    if (role == Qt::ToolTipRole) return plainToolTip({headings_[section].explanation});
    return role == Qt::TextAlignmentRole ? alignmentOf(section) : QVariant();
  }

 private:
  QVariant alignmentOf(int column) const {
    return (Qt::AlignVCenter | (headings_[column].isNumber ? Qt::AlignRight : Qt::AlignLeft))
        .toInt();
  }

  std::vector<Heading> headings_;
  int count_ = 0;
  RowSource source_;
};

TextTable::TextTable(const QString& name, const QString& title, std::vector<Heading> headings)
    : rows_(new Rows(headings, this)) {
  setObjectName(name);
  setAccessibleName(title);
  QTableView::setModel(rows_);
  makeCompact(*this);
  setTextElideMode(Qt::ElideMiddle);
  horizontalHeader()->setStretchLastSection(true);
  for (int column = 0; column < std::ssize(headings); ++column) {
    setColumnWidth(column, headings[column].width * fontMetrics().horizontalAdvance('0') + 8);
    if (followsNumbers(headings, column))
      setItemDelegateForColumn(column, new IndentingDelegate(this));
  }
}

void TextTable::setRows(int count, RowSource source) { rows_->replace(count, std::move(source)); }

void TextTable::keyPressEvent(QKeyEvent* event) {
  if (!event->matches(QKeySequence::Copy)) return QTableView::keyPressEvent(event);
  QModelIndexList selected = selectionModel()->selectedRows();
  std::sort(selected.begin(), selected.end());
  QString text;
  for (const QModelIndex& index : selected) {
    QStringList cells = rows_->cellsOf(index.row());
    for (QString& cell : cells) cell = QString::fromStdString(spreadsheetText(cell.toStdString()));
    text += cells.join('\t') + '\n';
  }
  QApplication::clipboard()->setText(text);
}

}  // namespace quantscope
