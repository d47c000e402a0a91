#include "app/window/rule_list.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QKeyEvent>
#include <QPushButton>
#include <QTableView>
#include <algorithm>

#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/settings/rule_model.h"

namespace quantscope {

RuleList::RuleList(Document& document, RuleEditor& rules, const QList<QAction*>& fileActions)
    : document_(document),
      rules_(rules),
      model_(new RuleModel(this)),
      view_(new QTableView),
      rest_(wrappingLabel("muted")),
      add_(makeButton("addRule", "Add", "Add a rule, and type its pattern (Insert).", "small")),
      scheme_(makeButton("ruleScheme", "Scheme…",
                         "Change the scheme of the selected rules (Enter).", "small")),
      up_(makeButton("ruleUp", "Up", "Let the selected rules come earlier (Alt+Up).", "small")),
      down_(
          makeButton("ruleDown", "Down", "Let the selected rules come later (Alt+Down).", "small")),
      remove_(makeButton("removeRule", "Remove", "Remove the selected rules (Delete).", "small")),
      removeIdle_(makeButton("removeIdle", "Remove idle rules",
                             "Remove the rules that decide no tensor of this model.", "small")) {
  view_->setObjectName("rules");
  view_->setAccessibleName("Rules");
  view_->setModel(model_);
  makeCompact(*view_);
  view_->setTextElideMode(Qt::ElideMiddle);
  view_->setEditTriggers(QAbstractItemView::DoubleClicked);
  view_->installEventFilter(this);
  QHeaderView& header = *view_->horizontalHeader();
  header.setSectionsClickable(false);
  header.setResizeContentsPrecision(100);
  header.setSectionResizeMode(QHeaderView::ResizeToContents);
  header.setSectionResizeMode(RuleModel::Pattern, QHeaderView::Stretch);
  rest_->setObjectName("otherTensors");
  layOut(fileActions);

  connect(add_, &QPushButton::clicked, this, &RuleList::add);
  connect(scheme_, &QPushButton::clicked, this,
          [this] { rules_.askSchemeOfRules(selectedRules()); });
  connect(up_, &QPushButton::clicked, this, [this] { moveSelected(true); });
  connect(down_, &QPushButton::clicked, this, [this] { moveSelected(false); });
  connect(remove_, &QPushButton::clicked, this, &RuleList::remove);
  connect(removeIdle_, &QPushButton::clicked, &rules, &RuleEditor::removeIdleRules);
  connect(view_, &QTableView::doubleClicked, this, [this](const QModelIndex& index) {
    if (index.column() != RuleModel::Pattern) scheme_->click();
  });
  connect(model_, &RuleModel::patternEdited, &rules, &RuleEditor::setPattern);
  connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this,
          &RuleList::enableButtons);
  connect(&rules, &RuleEditor::changed, this, &RuleList::refresh);
  refresh();
}

void RuleList::layOut(const QList<QAction*>& fileActions) {
  setLook(this, "card");
  QBoxLayout* tools =
      inRow({{plainLabel("Rules", "heading"), 1}, add_, scheme_, up_, down_, remove_});
  auto* files = new QHBoxLayout;
  for (QAction* action : fileActions) files->addWidget(buttonFor(*action));
  files->addStretch();
  setLayout(inColumn({tools, {view_, 1}, inRow({{rest_, 1}, removeIdle_}), files}));
  layout()->setContentsMargins(12, 8, 8, 8);
}

bool RuleList::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::KeyPress || !view_->hasFocus())
    return QFrame::eventFilter(watched, event);
  const auto& press = static_cast<QKeyEvent&>(*event);
  const bool alt = press.modifiers().testFlag(Qt::AltModifier);
  const int key = press.key();
  if (key == Qt::Key_F2 && view_->currentIndex().isValid() && document_.isEditable()) {
    view_->edit(view_->currentIndex().siblingAtColumn(RuleModel::Pattern));
    return true;
  }
  for (const auto& [button, pressed] : {std::pair(add_, key == Qt::Key_Insert),
                                        {scheme_, key == Qt::Key_Return || key == Qt::Key_Enter},
                                        {up_, alt && key == Qt::Key_Up},
                                        {down_, alt && key == Qt::Key_Down},
                                        {remove_, key == Qt::Key_Delete}}) {
    if (!pressed) continue;
    if (!view_->selectionModel()->hasSelection()) view_->selectRow(view_->currentIndex().row());
    button->click();
    return true;
  }
  return false;
}

std::vector<std::size_t> RuleList::selectedRules() const {
  std::vector<std::size_t> rules;
  for (const QModelIndex& row : view_->selectionModel()->selectedRows()) {
    rules.push_back(static_cast<std::size_t>(row.row()));
  }
  std::ranges::sort(rules);
  return rules;
}

void RuleList::add() {
  rules_.addRule();
  view_->setCurrentIndex(model_->index(0, RuleModel::Pattern));
  view_->edit(view_->currentIndex());
}

void RuleList::moveSelected(bool up) {
  const std::vector<std::size_t> moved = selectedRules();
  rules_.moveRules(moved, up);
  QItemSelection rows;
  for (const std::size_t rule : moved) {
    const int row = static_cast<int>(rule) + (up ? -1 : 1);
    rows.select(model_->index(row, 0), model_->index(row, RuleModel::ColumnCount - 1));
  }
  view_->selectionModel()->setCurrentIndex(rows.first().topLeft(), QItemSelectionModel::NoUpdate);
  view_->selectionModel()->select(rows, QItemSelectionModel::ClearAndSelect);
}

void RuleList::remove() {
  const std::vector<std::size_t> removed = selectedRules();
  rules_.removeRules(removed);
  view_->setCurrentIndex(
      model_->index(std::min(static_cast<int>(removed.front()), model_->rowCount() - 1), 0));
}

void RuleList::refresh() {
  const Recipe& recipe = rules_.recipe();
  model_->setRules(recipe.rules, rules_.uses(), document_.isEditable());
  const QString scheme = toQString(shortName(recipe.defaultScheme));
  if (document_.fixed()) {
    rest_->setText("These results are fixed, so the rules cannot be changed.");
  } else if (recipe.rules.empty()) {
    rest_->setText("There are no rules yet, so all weights get " + scheme +
                   ". Select a group or some tensors, and set their scheme.");
  } else {
    rest_->setText("The first rule that matches wins. All other weights get " + scheme + ".");
  }
  enableButtons();
}

void RuleList::enableButtons() {
  const bool editable = document_.isEditable();
  const std::vector<std::size_t> selected = editable ? selectedRules() : std::vector<std::size_t>();
  add_->setEnabled(editable);
  scheme_->setEnabled(!selected.empty());
  remove_->setEnabled(!selected.empty());
  up_->setEnabled(!selected.empty() && selected.front() > 0);
  down_->setEnabled(!selected.empty() && selected.back() + 1 < rules_.recipe().rules.size());
  removeIdle_->setVisible(editable && std::ranges::count(rules_.uses(), 0U, &RuleUse::decided) > 0);
}

}  // namespace quantscope
