#pragma once

#include <QFrame>

#include "widgets/bytes/packed_pages.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

class QAbstractButton;
class QLabel;
class QTabBar;

namespace quantscope {

class BytePanel;
class DistributionPanel;
class FigureRow;
class SegmentedControl;

/// The selected tensor, or the whole model, in detail. Its tabs show the plots, the bytes or both.
class Inspector : public QFrame {
  Q_OBJECT

 public:
  enum Tab { kOverview, kPlots, kBytes };

  Inspector(const ResultStore& store, Selection& selection, PackedPages& pages);

  /// Its results are overlaid while it has a model.
  void setPinned(const ResultStore& pinned);

  const QTabBar& tabBar() const { return *tabs_; }
  void showTab(int tab);

  /// Shows the bytes, with the cursor in their "go to" field.
  void askForWeight();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void revealBytes();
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
  QLabel* feedback_;
  SegmentedControl* scope_;
  FigureRow* figures_;
  QLabel* warnings_;
  DistributionPanel* distributions_;
  QAbstractButton* glimpse_;
  BytePanel* bytes_;

  ResultPointer shownResult_;
  bool shownStale_ = false;
};

}  // namespace quantscope
