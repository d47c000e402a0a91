#include "widgets/layers/layer_table.h"

#include <QAction>
#include <QApplication>
#include <QBoxLayout>
#include <QCheckBox>
#include <QClipboard>
#include <QHeaderView>
#include <QKeyEvent>
#include <QLineEdit>
#include <QPushButton>
#include <QResizeEvent>
#include <QSet>
#include <QTableView>
#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "engine/report/csv.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_delegate.h"
#include "widgets/layers/layer_model.h"

namespace quantscope {
namespace {

/// Columns fit about this many tensors, so that the time does not depend on the size of the model.
constexpr std::size_t kTensorsMeasured = 400;
constexpr int kCellPadding = 16;
constexpr auto kLeastName = "layers.10.mlp.weight";
constexpr auto kUsualName = "model.layers.10.self_attn.q_proj.weight";
constexpr auto kLongName = "model.layers.10.post_attention_layernorm.weight";

/// For a spreadsheet, which must not take a name for a formula or for several cells.
QString asCell(QString name) {
  return QString::fromStdString(spreadsheetText(name.replace('\n', "\\n").toStdString()));
}

}  // namespace

LayerTable::LayerTable(const ResultStore& store, const ResultStore& pinned, Selection& selection)
    : store_(store),
      selection_(selection),
      model_(new LayerModel(store, pinned, this)),
      filter_(new QLineEdit),
      count_(plainLabel({}, "muted")),
      view_(new QTableView) {
  setLook(this, "card");
  filter_->setObjectName("filter");
  filter_->setAccessibleName("Filter tensors");
  filter_->setPlaceholderText("Filter by name");
  filter_->setToolTip("Shows the names that hold every word. * stands for any characters.");
  filter_->setClearButtonEnabled(true);
  auto* quantizedOnly = new QCheckBox("Hide kept");
  quantizedOnly->setObjectName("hideKept");
  quantizedOnly->setToolTip("Hide the tensors that are not quantized.");
  count_->setObjectName("layerCount");

  view_->setObjectName("layers");
  view_->setAccessibleName("Tensors");
  view_->setModel(model_);
  view_->setItemDelegate(new LayerDelegate(view_));
  makeCompact(*view_);
  view_->horizontalHeader()->setSortIndicator(columnOf("name"), Qt::AscendingOrder);
  view_->setSortingEnabled(true);
  setFocusProxy(view_);
  view_->installEventFilter(this);
  view_->viewport()->installEventFilter(this);

  tools_ = inRow({{filter_, 1}, quantizedOnly, count_}, 12);
  setLayout(inColumn({tools_, view_}, 4));
  layout()->setContentsMargins(8, 8, 8, 4);

  const auto refilter = [this, quantizedOnly] {
    model_->setFilter(filter_->text(), quantizedOnly->isChecked());
  };
  connect(filter_, &QLineEdit::textChanged, this, refilter);
  connect(quantizedOnly, &QCheckBox::toggled, this, refilter);
  connect(filter_, &QLineEdit::returnPressed, this, [this] {
    if (model_->rowCount() > 0) selection_.selectTensor(model_->tensorAt(0));
    view_->setFocus();
  });
  connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this,
          &LayerTable::followRows);
  connect(view_->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
          &LayerTable::followRows);
  connect(view_->horizontalHeader(), &QHeaderView::sortIndicatorChanged, view_,
          &QTableView::scrollToTop);
  connect(&selection, &Selection::tensorChanged, this, &LayerTable::showSelection);
  connect(model_, &LayerModel::modelReset, this, &LayerTable::showSelection);
  connect(model_, &LayerModel::modelReset, this, &LayerTable::showCount);
  connect(&store, &ResultStore::modelChanged, this, &LayerTable::showColumns);
  connect(&pinned, &ResultStore::modelChanged, this, &LayerTable::showColumns);
  connect(&store, &ResultStore::planned, this, &LayerTable::fitColumns);
  // A mixed scheme's choices are known only at the end.
  connect(&store, &ResultStore::completed, this, &LayerTable::fitColumns);
  connect(&store, &ResultStore::completed, this, &LayerTable::followNewOrder);
  showColumns();
}

void LayerTable::focusFilter() {
  filter_->setFocus();
  filter_->selectAll();
}

void LayerTable::clearFilter() { filter_->clear(); }

std::vector<std::size_t> LayerTable::selectedTensors() const {
  std::vector<std::size_t> tensors;
  for (const QItemSelectionRange& rows : view_->selectionModel()->selection()) {
    for (int row = rows.top(); row <= rows.bottom(); ++row)
      tensors.push_back(model_->tensorAt(row));
  }
  std::ranges::sort(tensors);
  tensors.erase(std::unique(tensors.begin(), tensors.end()), tensors.end());
  return tensors;
}

void LayerTable::offerActions(const QList<QAction*>& actions) {
  QAction* first = actions.front();
  tools_->insertWidget(1, buttonFor(*first));
  connect(view_, &QTableView::doubleClicked, first, &QAction::trigger);
  view_->addActions(actions);
  view_->addAction("&Copy rows", this, &LayerTable::copyRows);
  view_->setContextMenuPolicy(Qt::ActionsContextMenu);
}

bool LayerTable::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() == QEvent::Resize && watched != view_) {
    fitColumns();
    keepRowInSight(static_cast<QResizeEvent&>(*event).oldSize().height());
  }
  if (event->type() != QEvent::KeyPress) return QFrame::eventFilter(watched, event);
  const auto& key = static_cast<QKeyEvent&>(*event);
  if (key.matches(QKeySequence::Copy)) {
    copyRows();
  } else if (key.matches(QKeySequence::InsertParagraphSeparator) && !view_->actions().isEmpty()) {
    view_->actions().front()->trigger();
  } else if ((key.key() == Qt::Key_Home || key.key() == Qt::Key_End) &&
             !key.modifiers().testFlag(Qt::ShiftModifier) && model_->rowCount() > 0) {
    // Qt would go to the end of the row, or with Ctrl leave the selection behind.
    const int row = key.key() == Qt::Key_Home ? 0 : model_->rowCount() - 1;
    view_->selectionModel()->setCurrentIndex(
        model_->index(row, columnOf("name")),
        QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
  } else {
    return false;
  }
  return true;
}

void LayerTable::copyRows() const {
  std::vector<const LayerColumn*> columns;
  for (int column = 0; column < model_->columnCount(); ++column) {
    if (model_->applies(column)) columns.push_back(&layerColumns()[column]);
  }
  QString text;
  const auto addLine = [&](const std::function<QString(const LayerColumn&)>& cellOf) {
    QStringList cells;
    for (const LayerColumn* column : columns) {
      // The reason for keeping a tensor may quote its name. A figure's sign must stay a sign.
      const QString cell = cellOf(*column);
      cells << (column->key == "name" || cell.startsWith("kept") ? asCell(cell) : cell);
    }
    text += cells.join('\t') + '\n';
  };
  addLine(&LayerColumn::title);
  const std::vector<std::size_t> selected = selectedTensors();
  for (int row = 0; row < model_->rowCount(); ++row) {
    const std::size_t tensor = model_->tensorAt(row);
    if (!std::ranges::binary_search(selected, tensor)) continue;
    addLine([&](const LayerColumn& column) { return model_->textOf(tensor, column); });
  }
  QApplication::clipboard()->setText(text);
}

/// Of several selected rows, the other views show the current one.
void LayerTable::followRows() {
  const QItemSelection rows = view_->selectionModel()->selection();
  if (rows.isEmpty()) return;
  const QModelIndex current = view_->currentIndex();
  const auto shown = selection_.tensor() ? model_->rowOf(*selection_.tensor()) : std::nullopt;
  if (rows.contains(current)) {
    selection_.selectTensor(model_->tensorAt(current.row()));
  } else if (!shown || !rows.contains(model_->index(*shown, 0))) {
    selection_.selectTensor(model_->tensorAt(rows.first().top()));
  }
}

void LayerTable::showColumns() {
  QHeaderView& header = *view_->horizontalHeader();
  if (!model_->applies(header.sortIndicatorSection())) {
    header.setSortIndicator(columnOf("name"), Qt::AscendingOrder);
  }
  awaitsOrder_ = !store_.totals() && header.sortIndicatorSection() != columnOf("name");
  widths_.clear();
  for (const LayerColumn& column : layerColumns()) widths_.push_back(widthOf(column));
  fitColumns();
}

int LayerTable::widthOf(const QString& text) const {
  return fontMetrics().horizontalAdvance(text) + kCellPadding;
}

int LayerTable::widthOf(const LayerColumn& column) const {
  QSet<QString> texts{column.title + "  ", column.widest};  // Measuring costs, and most are alike.
  const std::size_t measured =
      column.widest.isEmpty() ? std::min(store_.size(), kTensorsMeasured) : 0;
  for (std::size_t tensor = 0; tensor < measured; ++tensor) texts << model_->textOf(tensor, column);
  int width = 0;
  for (const QString& text : texts) width = std::max(width, widthOf(text));
  return width;
}

void LayerTable::fitColumns() {
  std::vector<int> widths = widths_;
  widths[columnOf("scheme")] = widthOf(layerColumns()[columnOf("scheme")]);
  for (int column = 0; column < model_->columnCount(); ++column) {
    if (!model_->applies(column)) widths[column] = 0;
  }
  int& name = widths[columnOf("name")];
  int& bar = widths[columnOf(sqnrMetric().key)];
  const int wholeName = std::max(name, widthOf(kLeastName));

  // Where room is short, the name pushes out what the tooltip also tells.
  const int leastBar = widthOf("000.00 dB") + 28;
  int room = view_->viewport()->width() - std::reduce(widths.begin(), widths.end()) + name + bar;
  const int longName = std::min(wholeName, widthOf(kLongName));
  const int usualName = std::min(wholeName, widthOf(kUsualName));
  const bool compares = model_->applies(columnOf("Δsize"));
  const bool hasShares = model_->applies(columnOf(predictedKlMetric().key));
  for (const auto& [column, wanted] :
       {std::pair(columnOf("shape"), wholeName),
        {columnOf("max_abs_error"), wholeName},
        {columnOf("weighted_error"), hasShares ? wholeName : 0},
        {columnOf("bits"), longName},
        {columnOf("size"), compares ? longName : 0},
        {columnOf(predictedKlMetric().key), compares ? usualName : 0},
        {columnOf("Δ" + sqnrMetric().key), hasShares ? usualName : 0}}) {
    const bool sorts = column == view_->horizontalHeader()->sortIndicatorSection();
    if (!sorts && room - leastBar < wanted) room += std::exchange(widths[column], 0);
  }

  // The name takes what it needs, and the bar what is left.
  bar = std::clamp(room - wholeName - 20, leastBar, 2 * leastBar + 32);
  name = std::max(room - bar, widthOf(kLeastName));
  for (int column = 0; column < model_->columnCount(); ++column) {
    view_->setColumnHidden(column, widths[column] == 0);
    if (widths[column] > 0) view_->setColumnWidth(column, widths[column]);
  }
}

void LayerTable::showSelection() {
  const auto row = selection_.tensor() ? model_->rowOf(*selection_.tensor()) : std::nullopt;
  if (!row) {
    view_->clearSelection();
  } else if (!view_->selectionModel()->isRowSelected(*row)) {
    const QModelIndex index = model_->index(*row, columnOf("name"));
    view_->selectionModel()->setCurrentIndex(
        index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
    view_->scrollTo(index);
  }
}

/// Unless the user had scrolled away from it. A table that was hidden has no former height.
void LayerTable::keepRowInSight(int formerHeight) {
  const int top = view_->visualRect(view_->currentIndex()).top();
  if (top < 0 || (formerHeight >= 0 && top >= formerHeight)) return;
  // The view does not know yet how far it can scroll now.
  QMetaObject::invokeMethod(
      this, [this] { view_->scrollTo(view_->currentIndex()); }, Qt::QueuedConnection);
}

void LayerTable::followNewOrder() {
  if (std::exchange(awaitsOrder_, false)) view_->scrollTo(view_->currentIndex());
}

void LayerTable::showCount() {
  const auto all = static_cast<std::int64_t>(store_.size());
  const QString shown = model_->rowCount() == all ? "" : countText(model_->rowCount()) + " of ";
  count_->setText(shown + countText(all, "tensor"));
}

}  // namespace quantscope
