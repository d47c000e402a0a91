#pragma once

#include <QWidget>
#include <functional>
#include <vector>

#include "app/window/quality_meter.h"
#include "app/window/rule_editor.h"

class QPushButton;
class QSplitter;
class QTabBar;

namespace quantscope {

class GroupTree;
class Inspector;
class LayerTable;
class PublishQueue;
class RefineActions;

/// The summary, the tabs and their pages. A page is made when it is first shown.
class WorkArea : public QWidget {
 public:
  /// The window's actions that also appear here.
  struct Actions {
    QAction* pin = nullptr;
    QAction* exportModel = nullptr;
    QAction* publish = nullptr;
    QAction* calibrate = nullptr;
    const RefineActions* refinement = nullptr;
    QList<QAction*> onTensors;
    QList<QAction*> onRecipe;
    QList<QAction*> onComparison;  ///< Their buttons show only while they are enabled.
  };

  WorkArea(Document& document, RuleEditor& rules, QualityMeter& meter, PublishQueue& publishing,
           Actions actions);

  const QTabBar& tabBar() const { return *tabBar_; }
  Page pageAt(int tab) const { return tabs_[static_cast<std::size_t>(tab)].page; }
  void showPage(Page page);
  void showNextPage(int step);
  QString pageTitle() const;
  void showPageTitled(const QString& title);

  LayerTable& table() const { return *table_; }
  Inspector& inspector() const { return *inspector_; }

  /// What the user has selected in the table or the tree, whichever is in sight.
  std::vector<std::size_t> selectedTensors() const;

  /// Where the keyboard goes within the page in sight.
  void focusPage();

  void saveLayout() const;
  void resetLayout();

 private:
  struct Tab {
    Page page;
    bool withTable;
    std::function<QWidget*()> make;
    QWidget* widget = nullptr;
  };

  void addTabs();
  void addTab(const QString& title, const QString& toolTip, Tab tab);
  QWidget* makeRulesPage();
  QLayout* makeFigures();
  QLayout* makeHeading();
  void showTab(int index);
  void shareHeight();
  void showPin();

  Document& document_;
  RuleEditor& rules_;
  QualityMeter& meter_;
  PublishQueue& publishing_;
  Actions actions_;
  std::vector<Tab> tabs_;
  QTabBar* tabBar_;
  QPushButton* pin_ = nullptr;
  LayerTable* table_;
  Inspector* inspector_;
  GroupTree* groups_ = nullptr;
  QWidget* pages_;
  QSplitter* beside_;
  QSplitter* above_;
};

}  // namespace quantscope
