#include "app/window/findings_page.h"

#include <QBoxLayout>
#include <QPushButton>
#include <QSplitter>

#include "engine/inspect/scan.h"
#include "engine/planner/remedies.h"
#include "engine/recipe/recipe_edits.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/tensor_title.h"
#include "widgets/common/wording.h"
#include "widgets/explore/finding_list.h"

namespace quantscope {
namespace {

constexpr auto kRemedyStep = "remedy";

}  // namespace

FindingsPage::FindingsPage(Document& document, QAction* setScheme, QWidget* parent)
    : QWidget(parent),
      document_(document),
      state_(new ElidedLabel("muted")),
      list_(new FindingList),
      apply_(makeButton("applyRemedy", {}, "Give the finding's tensor the scheme of its remedy",
                        "small")),
      undo_(makeButton("undoRemedy", "Undo", "Take the last remedy back", "small")),
      heatMap_(new HeatMapPlot("findingMap", document.selection())),
      feed_(document, *heatMap_) {
  setObjectName("findingsPage");
  layOut(setScheme);
  connect(&document.results(), &ResultStore::modelChanged, this, &FindingsPage::forgetModel);
  connect(&document.results(), &ResultStore::changed, this, &FindingsPage::refresh);
  connect(&finding_, &RequestTracker::failed, state_, &QLabel::setText);
  connect(list_, &FindingList::chosen, this, &FindingsPage::goTo);
  connect(list_, &FindingList::opened, this, [this] { document_.showPage(Page::Explore); });
  connect(list_, &FindingList::itemSelectionChanged, this, &FindingsPage::offerRemedy);
  connect(&document.history(), &QUndoStack::indexChanged, this, &FindingsPage::offerRemedy);
  connect(apply_, &QPushButton::clicked, this, &FindingsPage::applyRemedy);
  connect(undo_, &QPushButton::clicked, &document.history(), &QUndoStack::undo);
  forgetModel();
  offerRemedy();
}

void FindingsPage::layOut(QAction* setScheme) {
  state_->setObjectName("findingsState");
  QBoxLayout* left = inColumn(
      {inRow({plainLabel("Findings", "heading"), {state_, 1}, undo_, apply_}, 8), {list_, 1}});
  QBoxLayout* place = inRow({{new TensorTitle(document_.results(), document_.selection()), 1}});
  const auto addLink = [&](const char* name, const QString& text, Page page) {
    QPushButton* link = makeButton(name, text, {}, "link");
    link->setCursor(Qt::PointingHandCursor);
    connect(link, &QPushButton::clicked, this, [this, page] { document_.showPage(page); });
    place->addWidget(link);
  };
  addLink("exploreFinding", "Explore", Page::Explore);
  addLink("findingInTable", "Show in table", Page::Layers);
  if (setScheme) place->addWidget(buttonFor(*setScheme));
  QBoxLayout* right = inColumn({place, {heatMap_, 1}});
  setLayout(
      inRow({sideBySide("findingsColumns", Qt::Horizontal, cardOf(left), cardOf(right), 48)}));
  setFocusProxy(list_);
}

void FindingsPage::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  refresh();
}

void FindingsPage::hideEvent(QHideEvent* event) {
  QWidget::hideEvent(event);
  if (finding_.isBusy()) finding_.drop();
}

void FindingsPage::forgetModel() {
  list_->removeFindings();
  memory_ = std::make_shared<OutlierMemory>();
  finding_.drop();
  refresh();
}

void FindingsPage::refresh() {
  const ResultStore& store = document_.results();
  if (!store.isComplete()) {
    finding_.drop();
    list_->setStale(true);
    offerRemedy();
    return state_->setText(store.model() ? "Waiting for all results…" : "No model is open.");
  }
  if (!isVisible() || finding_.isStarted()) return;
  state_->setText("Reading the weights…");
  finding_.start(
      Queue::Views,
      [model = store.model(), results = store.results(), memory = memory_](Task& task) {
        return findingsOf(*model, results, task, memory.get());
      },
      [this](std::vector<Finding> findings) { tryRemedies(std::move(findings)); });
}

/// Meanwhile the findings are shown dimmed, and lead to their places.
void FindingsPage::tryRemedies(std::vector<Finding> findings) {
  const ResultStore& store = document_.results();
  if (findings.empty() || document_.fixed()) return showFindings(std::move(findings));
  state_->setText("Trying remedies…");
  list_->setFindings(findings, *store.model());
  list_->setStale(true);
  offerRemedy();
  finding_.start(
      Queue::SlowViews,
      [findings = std::move(findings), model = store.model(), recipe = document_.recipe(),
       results = store.results()](Quantizer& quantizer, Task& task) {
        return withRemedies(findings, model, recipe, results, quantizer, task);
      },
      [this](std::vector<Finding> ranked) { showFindings(std::move(ranked)); });
}

void FindingsPage::showFindings(std::vector<Finding> findings) {
  const PreparedModel& model = *document_.results().model();
  const QString summary = findings.empty() ? "Nothing stands out." : "Click one to see its place.";
  state_->setText(summary +
                  (model.hasWeights() ? "" : " Without weights, no columns are checked."));
  const bool wasChosen = !list_->selectedItems().isEmpty();
  const auto chosen = std::ranges::find(findings, document_.selection().tensor().value_or(SIZE_MAX),
                                        &Finding::tensor);
  const int row =
      wasChosen && chosen != findings.end() ? static_cast<int>(chosen - findings.begin()) : -1;
  list_->setFindings(std::move(findings), model);
  list_->setStale(false);
  list_->setCurrentRow(row);
  offerRemedy();
}

const Remedy* FindingsPage::remedyAtHand() const {
  for (int row = 0; row < list_->count() && row < std::ssize(list_->findings()); ++row) {
    const std::optional<Remedy>& remedy = list_->findings()[row].remedy;
    const bool counts = list_->selectedItems().isEmpty() || list_->item(row)->isSelected();
    if (counts && remedy) return &*remedy;
  }
  return nullptr;
}

void FindingsPage::offerRemedy() {
  const Remedy* remedy = remedyAtHand();
  if (remedy) apply_->setText("Apply " + withoutMnemonic(toQString(shortName(remedy->scheme))));
  apply_->setVisible(remedy != nullptr);
  apply_->setEnabled(!list_->isStale());
  undo_->setVisible(document_.history().undoText() == kRemedyStep);
}

void FindingsPage::applyRemedy() {
  const Remedy& remedy = *remedyAtHand();
  list_->setFocus();  // The button is about to be disabled.
  document_.setRecipe(
      withScheme(document_.recipe(), *document_.results().model(), remedy.tensors, remedy.scheme),
      kRemedyStep, Edit::Single);
}

void FindingsPage::goTo(const Finding& finding) {
  using enum Finding::Kind;
  const bool ofWeights = finding.kind == NonFinite || finding.kind == OutlierColumns;
  heatMap_->setQuantity(ofWeights ? Quantity::Weights : Quantity::Error);
  document_.selection().select(finding.tensor, finding.weight.value_or(0));
}

}  // namespace quantscope
