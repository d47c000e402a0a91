#include "app/window/work_area.h"

#include <QAction>
#include <QBoxLayout>
#include <QPushButton>
#include <QScreen>
#include <QScrollArea>
#include <QSplitter>
#include <QTabBar>
#include <algorithm>
#include <utility>

#include "app/window/budget_page.h"
#include "app/window/explore_page.h"
#include "app/window/findings_page.h"
#include "app/window/kv_page.h"
#include "app/window/preferences.h"
#include "app/window/publish_page.h"
#include "app/window/quality_line.h"
#include "app/window/quality_page.h"
#include "app/window/rule_list.h"
#include "app/window/sweep_page.h"
#include "engine/publish/names.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/inspector/inspector.h"
#include "widgets/layers/group_tree.h"
#include "widgets/layers/layer_table.h"
#include "widgets/layers/summary_bar.h"
#include "widgets/plots/sqnr_plot.h"
#include "widgets/quality/quality_readout.h"

namespace quantscope {
namespace {

constexpr int kTableWidthPercent = 74;
constexpr int kTableHeightPercent = 35;
constexpr int kTableHeightOverPlotsPercent = 55;
constexpr auto kOverPlots = "tableAndPlots";

/// On a lower screen the bytes would leave the table only a few rows.
constexpr int kScreenHeightForBytes = 900;

int tableHeightPercentOf(const QSplitter& splitter) {
  return splitter.objectName() == kOverPlots ? kTableHeightOverPlotsPercent : kTableHeightPercent;
}

void restoreSplitters(QWidget& within) {
  QList<QSplitter*> splitters = within.findChildren<QSplitter*>();
  if (auto* itself = qobject_cast<QSplitter*>(&within)) splitters << itself;
  for (QSplitter* splitter : splitters) {
    splitter->restoreState(preferences::layoutOf(splitter->objectName()));
  }
}

}  // namespace

WorkArea::WorkArea(Document& document, RuleEditor& rules, QualityMeter& meter,
                   PublishQueue& publishing, Actions actions)
    : document_(document),
      rules_(rules),
      meter_(meter),
      publishing_(publishing),
      actions_(std::move(actions)),
      tabBar_(new QTabBar),
      table_(new LayerTable(document.results(), document.pinned(), document.selection())),
      inspector_(new Inspector(document.results(), document.selection(), document.pages())),
      pages_(new QWidget) {
  auto* plot = new SqnrPlot(document.results(), document.pinned(), document.selection());
  inspector_->setPinned(document.pinned());
  table_->offerActions(actions_.onTensors);
  (new QVBoxLayout(pages_))->setContentsMargins(0, 0, 0, 0);
  beside_ = sideBySide("tableAndPlot", Qt::Horizontal, table_, inCard({plot}), kTableWidthPercent);
  above_ = sideBySide("tableAndPage", Qt::Vertical, beside_, pages_, kTableHeightPercent);
  restoreSplitters(*above_);

  tabBar_->setObjectName("pages");
  tabBar_->setAccessibleName("Pages");
  tabBar_->setDrawBase(false);
  tabBar_->setExpanding(false);
  addTabs();
  // Whatever a page needs, it never makes the window larger than the screen.
  auto* scrolling = new QScrollArea;
  scrolling->setObjectName("pageArea");
  scrolling->setFrameShape(QFrame::NoFrame);
  scrolling->setFocusPolicy(Qt::NoFocus);
  scrolling->setWidgetResizable(true);
  scrolling->setWidget(above_);
  setLayout(inColumn({makeHeading(), {scrolling, 1}}, 4));

  const bool hasRoom = screen()->availableSize().height() >= kScreenHeightForBytes;
  inspector_->showTab(
      preferences::inspectorTab().value_or(hasRoom ? Inspector::kOverview : Inspector::kPlots));
  connect(&inspector_->tabBar(), &QTabBar::currentChanged, this, &WorkArea::shareHeight);
  connect(&inspector_->tabBar(), &QTabBar::tabBarClicked, this, [](int tab) {
    if (tab >= 0) preferences::setInspectorTab(tab);
  });

  connect(tabBar_, &QTabBar::currentChanged, this, &WorkArea::showTab);
  connect(&document, &Document::pageRequested, this, &WorkArea::showPage);
  connect(&document, &Document::opened, table_, &LayerTable::clearFilter);
  connect(&document.pinned(), &ResultStore::modelChanged, this, &WorkArea::showPin);
  showTab(0);
  showPin();
}

/// Pages get their parent at once, as Qt styles all that a widget holds again when that changes.
void WorkArea::addTabs() {
  addTab("Layers", "Each tensor's error, scales and bytes",
         {Page::Layers, true, [this] { return inspector_; }});
  addTab("Quality", "What the setting does to the model's predictions and answers",
         {Page::Quality, false, [this] { return new QualityPage(document_, meter_, pages_); }});
  addTab("Explore", "Where the error lies, from the model down to a block",
         {Page::Explore, false,
          [this] { return new ExplorePage(document_, actions_.onTensors.front(), pages_); }});
  addTab("Findings", "What needs attention, and what mends it",
         {Page::Findings, false,
          [this] { return new FindingsPage(document_, actions_.onTensors.front(), pages_); }});
  addTab("Sweep", "Try many bit widths and block sizes at once",
         {Page::Sweep, true, [this] { return new SweepPage(document_, meter_, pages_); }});
  addTab("Rules", "Give groups of layers schemes of their own",
         {Page::Rules, false, [this] { return makeRulesPage(); }});
  addTab("Budget", "The best mixture for a size or a device",
         {Page::Budget, false, [this] {
            return new BudgetPage(document_, meter_, *actions_.calibrate, *actions_.refinement,
                                  pages_);
          }});
  addTab("KV cache", "The cache's size, and what FP8 loses in it",
         {Page::KvCache, false, [this] { return new KvPage(document_, meter_, pages_); }});
  addTab(
      "Publish", "A set of files with their model card",
      {Page::Publish, false, [this] { return new PublishPage(document_, publishing_, pages_); }});
}

void WorkArea::addTab(const QString& title, const QString& toolTip, Tab tab) {
  tabs_.push_back(std::move(tab));
  tabBar_->setTabToolTip(tabBar_->addTab(title), toolTip + QString(" (Alt+%1)").arg(tabs_.size()));
}

QWidget* WorkArea::makeRulesPage() {
  groups_ = new GroupTree(document_.results(), document_.selection(), actions_.onTensors);
  QSplitter* page = sideBySide("groupsAndRules", Qt::Horizontal, groups_,
                               new RuleList(document_, rules_, actions_.onRecipe), 62);
  page->setFocusProxy(groups_);
  return page;
}

/// The measured figure comes first, wherever there is one or one is on its way.
QLayout* WorkArea::makeFigures() {
  auto* quality = new QualityReadout;
  auto* summary = new SummaryBar(document_.results(), document_.pinned());
  quality->hide();
  connect(&meter_, &QualityMeter::changed, this, [this, quality, summary] {
    using enum QualityMeter::State;
    const QualityReadings readings = meter_.readings();
    const bool shows =
        readings.current || meter_.state() == Starting || meter_.state() == Measuring;
    quality->setReadings(readings);
    quality->setVisible(shows);
    summary->setBrief(shows);
  });
  QBoxLayout* row = inRow({quality, {summary, 1}}, 16);
  row->setContentsMargins(8, 0, 0, 0);
  return row;
}

QLayout* WorkArea::makeHeading() {
  pin_ = buttonFor(*actions_.pin);
  pin_->setCheckable(true);

  QBoxLayout* tabs = inRow({tabBar_, {new QualityLine(document_, meter_), 1}}, 6);
  for (QAction* action : actions_.onComparison) {
    QPushButton* button = buttonFor(*action);
    if (!action->isEnabled()) button->hide();
    connect(action, &QAction::changed, button, [action, button] {
      button->setText(action->iconText());
      button->setVisible(action->isEnabled());
    });
    tabs->addWidget(button);
  }
  return inColumn({inRow({{makeFigures(), 1}, pin_}), tabs}, 2);
}

void WorkArea::showPage(Page page) {
  const auto tab = std::ranges::find(tabs_, page == Page::Bytes ? Page::Layers : page, &Tab::page);
  if (tab != tabs_.end()) tabBar_->setCurrentIndex(static_cast<int>(tab - tabs_.begin()));
  if (page == Page::Bytes) inspector_->askForWeight();
}

void WorkArea::showNextPage(int step) {
  tabBar_->setCurrentIndex((tabBar_->currentIndex() + tabBar_->count() + step) % tabBar_->count());
}

QString WorkArea::pageTitle() const { return tabBar_->tabText(tabBar_->currentIndex()); }

void WorkArea::showPageTitled(const QString& title) {
  for (int tab = 0; tab < tabBar_->count(); ++tab) {
    if (tabBar_->tabText(tab) == title) tabBar_->setCurrentIndex(tab);
  }
}

std::vector<std::size_t> WorkArea::selectedTensors() const {
  std::vector<std::size_t> tensors;
  if (table_->isVisible()) tensors = table_->selectedTensors();
  if (groups_ && groups_->isVisible()) tensors = groups_->selectedTensors();
  if (const auto tensor = document_.selection().tensor(); tensor && tensors.empty())
    tensors = {*tensor};
  return tensors;
}

void WorkArea::focusPage() {
  if (table_->isVisible()) return table_->setFocus();
  QWidget* page = tabs_[static_cast<std::size_t>(tabBar_->currentIndex())].widget;
  (page->focusProxy() ? page : tabBar_)->setFocus();
}

void WorkArea::saveLayout() const {
  for (const QSplitter* splitter : findChildren<QSplitter*>()) {
    if (splitter->objectName().isEmpty()) continue;
    preferences::setLayoutOf(splitter->objectName(), splitter->saveState());
  }
}

void WorkArea::resetLayout() {
  shareRoom(*beside_, kTableWidthPercent);
  shareRoom(*above_, tableHeightPercentOf(*above_));
}

void WorkArea::showTab(int index) {
  Tab& shown = tabs_[static_cast<std::size_t>(index)];
  // Hiding the focus would hand it to the settings, where the next arrow key changes the target.
  const QWidget* focused = window()->focusWidget();
  const bool losesFocus =
      pages_->isAncestorOf(focused) || (!shown.withTable && beside_->isAncestorOf(focused));
  if (losesFocus) tabBar_->setFocus();
  for (const Tab& tab : tabs_) {
    if (tab.widget && &tab != &shown) tab.widget->hide();
  }
  beside_->setVisible(shown.withTable);
  if (!shown.widget) {
    shown.widget = shown.make();
    pages_->layout()->addWidget(shown.widget);
    refuseDrops(*shown.widget);
    restoreSplitters(*shown.widget);
  }
  shown.widget->show();
  shareHeight();
  if (losesFocus) focusPage();
}

/// The plots alone need less than the other pages, so there the handle has a place of its own.
void WorkArea::shareHeight() {
  const bool showsPlots = pageAt(tabBar_->currentIndex()) == Page::Layers &&
                          inspector_->tabBar().currentIndex() == Inspector::kPlots;
  const QString name = showsPlots ? kOverPlots : "tableAndPage";
  if (name == above_->objectName()) return;
  preferences::setLayoutOf(above_->objectName(), above_->saveState());
  above_->setObjectName(name);
  if (!above_->restoreState(preferences::layoutOf(name))) {
    shareRoom(*above_, tableHeightPercentOf(*above_));
  }
}

void WorkArea::showPin() {
  const auto& recipe = document_.pinnedRecipe();
  actions_.pin->setChecked(recipe.has_value());
  pin_->setChecked(recipe.has_value());
  const auto [file, refined] = document_.pinnedSource();
  pin_->setToolTip(file.empty() ? actions_.pin->toolTip() : plainToolTip({fromPath(file)}));
  if (!recipe) return pin_->setText("Pin as A");
  if (!file.empty()) return pin_->setText("Unpin A: a file");
  const QString label = toQString(labelOf(*document_.results().model(), *recipe));
  pin_->setText(
      "Unpin A: " +
      fontMetrics().elidedText(label, Qt::ElideRight, 16 * fontMetrics().averageCharWidth()) +
      (refined ? " ✓" : ""));
}

}  // namespace quantscope
