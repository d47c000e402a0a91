#pragma once

#include <QWidget>
#include <memory>

#include "app/window/heat_map_feed.h"
#include "engine/inspect/findings.h"

class QLabel;

namespace quantscope {

class FindingList;

/// What deserves a look, beside a heat map of its place. It computes only while it is visible.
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
  void showFindings(std::vector<Finding> findings);
  void goTo(const Finding& finding);

  Document& document_;
  QLabel* state_;
  FindingList* list_;
  HeatMapPlot* heatMap_;
  bool asked_ = false;                     ///< For the findings of the present results.
  std::shared_ptr<OutlierMemory> memory_;  ///< Only the device's lane looks into it.
  HeatMapFeed feed_;
  Job job_;
};

}  // namespace quantscope
