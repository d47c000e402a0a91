#pragma once

#include <QObject>
#include <QTimer>
#include <optional>

#include "app/window/document.h"
#include "widgets/explore/heat_map_plot.h"

namespace quantscope {

/// Why no view can show what the selected tensor is quantized to. Empty if there is no such reason.
QString whyNotQuantized(Document& document);

/// Computes what a HeatMapPlot wants of the selected tensor, while the plot is visible.
class HeatMapFeed : public QObject {
 public:
  HeatMapFeed(Document& document, HeatMapPlot& plot);

  /// Needed only to get ahead of other work: it follows every change by itself, a moment later.
  void refresh();

 private:
  struct Query {
    ResultPointer result;
    ResultPointer pinned;
    Quantity quantity = Quantity::Error;
    Area area;
    Matrix mostCells;
    bool operator==(const Query&) const = default;
  };

  void showTensor();
  void refreshSoon();
  void start(const Query& query);

  Document& document_;
  HeatMapPlot& plot_;
  std::optional<Query> asked_;
  QTimer delay_;
  RequestTracker mapping_{document_.scheduler()};
};

}  // namespace quantscope
