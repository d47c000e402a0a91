#include "widgets/explore/worst_block_table.h"

#include <QHeaderView>
#include <QScopedValueRollback>
#include <QTableWidget>
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

struct BlockHeading {
  const char* text;
  const char* explanation;
};

constexpr std::array<BlockHeading, 4> kBlockHeadings{
    {{"From", "The block's first weight."},
     {"Error", "The RMS of w − ŵ within the block."},
     {"SQNR", "The block's own SQNR, in dB."},
     {"Peak", "Its largest weight, in multiples of its RMS. About 2.4 is usual for 32 weights."}}};

Qt::Alignment blockAlignmentOf(int column) {
  return Qt::AlignVCenter | (column == 0 ? Qt::AlignLeft : Qt::AlignRight);
}

}  // namespace

WorstBlockTable::WorstBlockTable(Selection& selection)
    : selection_(selection),
      table_(new QTableWidget(0, kBlockHeadings.size())),
      message_(wrappingLabel("inset")) {
  QLabel* title = plainLabel("Worst blocks", "heading");
  title->setToolTip(
      plainToolTip({"The blocks with the most squared error. One of more than 256 "
                    "weights is listed in parts of that length."}));
  title->setFixedHeight(fontMetrics().height() + 8);
  message_->setObjectName("worstBlockMessage");
  message_->setAlignment(Qt::AlignCenter);
  message_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);

  table_->setObjectName("worstBlocks");
  table_->setAccessibleName(title->text());
  table_->setEditTriggers(QAbstractItemView::NoEditTriggers);
  makeCompact(*table_);
  table_->setSelectionMode(QAbstractItemView::SingleSelection);
  table_->horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
  table_->horizontalHeader()->setSectionResizeMode(0, QHeaderView::ResizeToContents);
  for (int column = 0; column < table_->columnCount(); ++column) {
    auto* heading = new QTableWidgetItem(kBlockHeadings[column].text);
    heading->setToolTip(plainToolTip({kBlockHeadings[column].explanation}));
    heading->setTextAlignment(blockAlignmentOf(column));
    table_->setHorizontalHeaderItem(column, heading);
  }
  setLayout(inColumn({title, {table_, 1}, {message_, 1}}, 2));

  connect(table_, &QTableWidget::itemSelectionChanged, this, [this] {
    const QList<QTableWidgetItem*> chosen = table_->selectedItems();
    if (marking_ || chosen.isEmpty()) return;
    selection_.pickWeight(blocks_[chosen.first()->row()].maxErrorAt);
  });
  // The row that is marked already may have left the heat map's sight.
  connect(table_, &QTableWidget::cellClicked, this,
          [this](int row) { selection_.pickWeight(blocks_[row].maxErrorAt); });
  connect(&selection, &Selection::weightPicked, this, &WorstBlockTable::markPicked);
}

void WorstBlockTable::setBlocks(std::vector<BlockError> blocks, const TensorInfo& tensor) {
  setMessage(blocks.empty() ? "Every weight decodes exactly." : "");
  blocks_ = std::move(blocks);
  table_->setRowCount(static_cast<int>(blocks_.size()));
  for (int row = 0; row < table_->rowCount(); ++row) {
    const BlockError& block = blocks_[row];
    const QStringList texts{
        positionText(tensor.shape, block.weights.begin),
        numberText(std::sqrt(block.errorSquares / static_cast<double>(block.weights.size()))),
        QString::number(block.sqnrDb(), 'f', 1), QString::number(block.crest(), 'f', 1) + "×"};
    for (int column = 0; column < texts.size(); ++column) {
      auto* item = new QTableWidgetItem(texts[column]);
      item->setTextAlignment(blockAlignmentOf(column));
      table_->setItem(row, column, item);
    }
  }
  markPicked();
}

void WorstBlockTable::setMessage(const QString& message) {
  const QScopedValueRollback marking(marking_, true);
  table_->setRowCount(0);
  blocks_.clear();
  stale_ = false;
  message_->setText(message);
  message_->setVisible(!message.isEmpty());
  table_->setVisible(message.isEmpty());
}

void WorstBlockTable::setStale(bool stale) {
  if (std::exchange(stale_, stale) == stale) return;
  for (int row = 0; row < table_->rowCount(); ++row) {
    for (int column = 0; column < table_->columnCount(); ++column) {
      table_->item(row, column)->setData(Qt::ForegroundRole, stale ? theme().faint : QVariant());
    }
  }
}

void WorstBlockTable::markPicked() {
  const QScopedValueRollback marking(marking_, true);
  const auto picked = std::ranges::find_if(blocks_, [this](const BlockError& block) {
    return block.weights.contains(selection_.weight());
  });
  if (picked == blocks_.end()) return table_->clearSelection();
  const auto row = static_cast<int>(picked - blocks_.begin());
  if (table_->selectionModel()->isRowSelected(row)) return;
  table_->setCurrentCell(row, 0, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

}  // namespace quantscope
