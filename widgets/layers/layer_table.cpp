#include "widgets/layers/layer_table.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QEvent>
#include <QHeaderView>
#include <QLineEdit>
#include <QTableView>
#include <algorithm>

#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_delegate.h"
#include "widgets/layers/layer_model.h"

namespace quantscope {
namespace {

/// Columns fit this many rows, so that their width does not depend on the size of the model.
constexpr int kRowsMeasured = 200;
constexpr int kCellPadding = 16;
constexpr auto kLeastName = "layers.10.mlp.weight";

}  // namespace

LayerTable::LayerTable(const ResultStore& store, Selection& selection)
    : store_(store),
      selection_(selection),
      model_(new LayerModel(store, this)),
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
  view_->setSelectionBehavior(QAbstractItemView::SelectRows);
  view_->setSelectionMode(QAbstractItemView::SingleSelection);
  view_->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
  view_->setShowGrid(false);
  view_->setTabKeyNavigation(false);
  view_->verticalHeader()->hide();
  view_->verticalHeader()->setSectionResizeMode(QHeaderView::Fixed);
  view_->verticalHeader()->setMinimumSectionSize(1);
  view_->verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 7);
  view_->horizontalHeader()->setHighlightSections(false);
  view_->horizontalHeader()->setSortIndicator(LayerModel::Name, Qt::AscendingOrder);
  view_->setSortingEnabled(true);
  setFocusProxy(view_);
  view_->viewport()->installEventFilter(this);

  auto* tools = new QHBoxLayout;
  tools->setSpacing(12);
  tools->addWidget(filter_, 1);
  tools->addWidget(quantizedOnly);
  tools->addWidget(count_);
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(8, 8, 8, 4);
  column->setSpacing(4);
  column->addLayout(tools);
  column->addWidget(view_);

  const auto refilter = [this, quantizedOnly] {
    model_->setFilter(filter_->text(), quantizedOnly->isChecked());
  };
  connect(filter_, &QLineEdit::textChanged, this, refilter);
  connect(quantizedOnly, &QCheckBox::toggled, this, refilter);
  connect(filter_, &QLineEdit::returnPressed, this, [this] {
    if (model_->rowCount() > 0) selection_.selectTensor(model_->tensorAt(0));
    view_->setFocus();
  });
  connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
    const QItemSelection rows = view_->selectionModel()->selection();
    if (!rows.isEmpty()) selection_.selectTensor(model_->tensorAt(rows.first().top()));
  });
  connect(view_->horizontalHeader(), &QHeaderView::sortIndicatorChanged, view_,
          &QTableView::scrollToTop);
  connect(&selection, &Selection::tensorChanged, this, &LayerTable::showSelection);
  connect(model_, &LayerModel::modelReset, this, &LayerTable::showSelection);
  connect(model_, &LayerModel::modelReset, this, &LayerTable::showCount);
  connect(&store, &ResultStore::modelChanged, filter_, &QLineEdit::clear);
  connect(&store, &ResultStore::planned, this, &LayerTable::fitColumns);
  // A mixed scheme's choices are known only at the end.
  connect(&store, &ResultStore::completed, this, &LayerTable::fitColumns);
}

void LayerTable::focusFilter() {
  filter_->setFocus();
  filter_->selectAll();
}

bool LayerTable::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() == QEvent::Resize) fitColumns();
  return QFrame::eventFilter(watched, event);
}

void LayerTable::fitColumns() {
  const auto widthOf = [this](const QString& text) {
    return fontMetrics().horizontalAdvance(text) + kCellPadding;
  };
  const auto widest = [&](int column, const QString& least) {
    int width = widthOf(least);
    for (int row = 0; row < std::min(model_->rowCount(), kRowsMeasured); ++row) {
      width = std::max(width, widthOf(model_->index(row, column).data().toString()));
    }
    return width;
  };
  view_->setColumnWidth(LayerModel::Shape, widest(LayerModel::Shape, "Shape  "));
  view_->setColumnWidth(LayerModel::SchemeText, widest(LayerModel::SchemeText, "Scheme  "));
  view_->setColumnWidth(LayerModel::Bits, widthOf("00.00"));
  view_->setColumnWidth(LayerModel::Size, widthOf("0.000 MiB"));
  view_->setColumnWidth(LayerModel::MaxError, widthOf("Max error  "));

  // The name takes what it needs, and the bar what is left.
  int room = view_->viewport()->width();
  for (int column = LayerModel::Shape; column < LayerModel::ColumnCount; ++column) {
    if (column != LayerModel::Sqnr) room -= view_->columnWidth(column);
  }
  const int leastBar = widthOf("000.00 dB") + 44;
  const int bar =
      std::clamp(room - widest(LayerModel::Name, kLeastName) - 20, leastBar, 2 * leastBar);
  view_->setColumnWidth(LayerModel::Sqnr, bar);
  view_->setColumnWidth(LayerModel::Name, std::max(room - bar, widthOf(kLeastName)));
}

void LayerTable::showSelection() {
  const auto row = selection_.tensor() ? model_->rowOf(*selection_.tensor()) : std::nullopt;
  if (!row) {
    view_->clearSelection();
  } else if (!view_->selectionModel()->isRowSelected(*row)) {
    const QModelIndex index = model_->index(*row, LayerModel::Name);
    view_->selectionModel()->setCurrentIndex(
        index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
    view_->scrollTo(index);
  }
}

void LayerTable::showCount() {
  const auto all = static_cast<std::int64_t>(store_.size());
  const QString shown = model_->rowCount() == all ? "" : countText(model_->rowCount()) + " of ";
  count_->setText(shown + countText(all, "tensor"));
}

}  // namespace quantscope
