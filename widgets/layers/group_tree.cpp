#include "widgets/layers/group_tree.h"

#include <QAction>
#include <QBoxLayout>
#include <QHeaderView>
#include <QKeyEvent>
#include <QPushButton>
#include <QTreeView>
#include <algorithm>
#include <set>

#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/layers/group_model.h"
#include "widgets/layers/layer_columns.h"

namespace quantscope {
namespace {

/// Levels open at first while they hold no more rows than this.
constexpr int kFewRows = 8;

}  // namespace

GroupTree::GroupTree(const ResultStore& store, Selection& selection, const QList<QAction*>& actions)
    : selection_(selection), model_(new GroupModel(store, this)), view_(new QTreeView) {
  setLook(this, "card");
  auto* order =
      new SegmentedControl("groupOrder", {"By layer", "By role"});  // As GroupModel::Order.
  order->setAccessibleName("How tensors are grouped");
  view_->setObjectName("groups");
  view_->setAccessibleName("Groups of tensors");
  view_->setModel(model_);
  view_->setUniformRowHeights(true);
  view_->setIndentation(14);
  view_->setTextElideMode(Qt::ElideMiddle);
  view_->setSelectionMode(QAbstractItemView::ExtendedSelection);
  view_->setContextMenuPolicy(Qt::ActionsContextMenu);
  view_->addActions(actions);
  view_->installEventFilter(this);
  setFocusProxy(view_);
  view_->header()->setStretchLastSection(false);
  view_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
  for (int column = 1; column < model_->columnCount(); ++column) {
    const GroupModel::Column& shown = GroupModel::columns()[column];
    const int width = fontMetrics().size(0, shown.title + '\n' + shown.widest).width();
    view_->setColumnWidth(column, width + 18);
  }
  const auto showColumns = [this, &store] {
    const std::vector<const Metric*> shown = headlinesOf(store);
    for (int column = 0; column < model_->columnCount(); ++column) {
      const Metric* metric = GroupModel::columns()[column].metric;
      view_->setColumnHidden(column, metric && std::ranges::count(shown, metric) == 0);
    }
  };
  showColumns();

  QBoxLayout* tools = inRow({order});
  tools->addStretch();
  for (QAction* action : actions) tools->addWidget(buttonFor(*action));
  setLayout(inColumn({tools, view_}));
  layout()->setContentsMargins(8, 8, 8, 4);

  connect(order, &SegmentedControl::chosen, this,
          [this](int index) { model_->setOrder(static_cast<GroupModel::Order>(index)); });
  connect(&store, &ResultStore::completed, this, showColumns);
  connect(model_, &GroupModel::modelReset, this, showColumns);
  connect(model_, &GroupModel::modelReset, this, &GroupTree::openTop);
  connect(model_, &GroupModel::dataChanged, view_->viewport(), qOverload<>(&QWidget::update));
  connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
    const auto tensors = model_->tensorsAt(view_->currentIndex());
    if (tensors.size() == 1 && view_->selectionModel()->isSelected(view_->currentIndex())) {
      selection_.selectTensor(tensors.front());
    }
  });
  connect(&selection, &Selection::tensorChanged, this, &GroupTree::showSelection);
  // Later, as the view lays all open rows out again whenever its page is put into another widget.
  QMetaObject::invokeMethod(this, &GroupTree::openTop, Qt::QueuedConnection);
  QMetaObject::invokeMethod(this, &GroupTree::showSelection, Qt::QueuedConnection);
}

std::vector<std::size_t> GroupTree::selectedTensors() const {
  std::set<std::size_t> tensors;
  for (const QModelIndex& row : view_->selectionModel()->selectedRows()) {
    const auto members = model_->tensorsAt(row);
    tensors.insert(members.begin(), members.end());
  }
  return {tensors.begin(), tensors.end()};
}

bool GroupTree::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::KeyPress ||
      !static_cast<QKeyEvent*>(event)->matches(QKeySequence::InsertParagraphSeparator)) {
    return QFrame::eventFilter(watched, event);
  }
  view_->actions().front()->trigger();
  return true;
}

void GroupTree::openTop() {
  for (QModelIndexList level{QModelIndex()}; !level.isEmpty();) {
    QModelIndexList below;
    for (const QModelIndex& group : level) {
      view_->expand(group);
      for (int row = 0; row < model_->rowCount(group); ++row) below << model_->index(row, 0, group);
    }
    level = below.size() <= kFewRows ? below : QModelIndexList();
  }
}

void GroupTree::showSelection() {
  const auto tensor = selection_.tensor();
  const QModelIndex index = tensor ? model_->indexOf(*tensor) : QModelIndex();
  if (view_->selectionModel()->isSelected(index)) return;
  view_->selectionModel()->setCurrentIndex(
      index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
  view_->scrollTo(index);
}

}  // namespace quantscope
