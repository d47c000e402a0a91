#pragma once

#include <QFrame>
#include <QList>
#include <vector>

#include "widgets/bytes/packed_pages.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

class QLabel;
class QTabBar;
class QVBoxLayout;

namespace quantscope {

class BytePanel;
class DistributionPanel;
class FigureRow;
class SegmentedControl;

/// The selected tensor, or the whole model, in detail. Each tab stacks some of the panels.
class Inspector : public QFrame {
  Q_OBJECT

 public:
  Inspector(const ResultStore& store, Selection& selection, PackedPages& pages);

  /// Its results are overlaid while it has a model.
  void setPinned(const ResultStore& pinned);

  /// A panel may be on several tabs.
  void addTab(const QString& title, const QList<QWidget*>& panels);
  QStringList tabTitles() const;
  void showTab(int tab);

  /// Shows the bytes, with the cursor in their "go to" field.
  void askForWeight();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void revealPanel(QWidget* panel);
  void refresh();
  void refreshIfChanged();
  void markPicked();
  bool showsModel() const;

  const ResultStore& store_;
  const ResultStore* pinned_ = nullptr;
  Selection& selection_;
  PackedPages& pages_;
  QTabBar* tabs_;
  QLabel* title_;
  QLabel* remark_;
  SegmentedControl* scope_;
  FigureRow* figures_;
  QLabel* warnings_;
  DistributionPanel* distributions_;
  BytePanel* bytes_;
  QVBoxLayout* panels_;
  std::vector<QList<QWidget*>> panelsOfTab_;

  ResultPointer shownResult_;
  bool shownStale_ = false;
};

}  // namespace quantscope
