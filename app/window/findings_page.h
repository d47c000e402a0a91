#pragma once

#include <QWidget>
#include <memory>

#include "app/window/heat_map_feed.h"
#include "engine/inspect/findings.h"

class QLabel;
class QPushButton;

namespace quantscope {

class FindingList;

/// What deserves a look and what would mend it, beside a heat map of its place. It computes only
/// while it is visible.
class FindingsPage : public QWidget {
  Q_OBJECT

 public:
  /// `setScheme` gets a button beside the tensor's name.
  explicit FindingsPage(Document& document, QAction* setScheme = nullptr,
                        QWidget* parent = nullptr);

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  void layOut(QAction* setScheme);
  void forgetModel();
  void refresh();
  void tryRemedies(std::vector<Finding> findings);
  void showFindings(std::vector<Finding> findings);
  void goTo(const Finding& finding);

  /// Of the chosen finding, or else the best. Null if there is none.
  const Remedy* remedyAtHand() const;
  void offerRemedy();
  void applyRemedy();

  Document& document_;
  QLabel* state_;
  FindingList* list_;
  QPushButton* apply_;
  QPushButton* undo_;
  HeatMapPlot* heatMap_;
  std::shared_ptr<OutlierMemory> memory_;  ///< Only the thread of Queue::Views uses it.
  HeatMapFeed feed_;
  RequestTracker finding_{document_.scheduler()};
};

}  // namespace quantscope
