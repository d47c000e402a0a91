#pragma once

#include <QWidget>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "app/window/heat_map_feed.h"

class QComboBox;
class QLabel;

namespace quantscope {

class BlockPlot;
class ModelMapPlot;
class StoredBitsCard;
class WorstBlockTable;

/// From model to bit: a map of all tensors, a heat map and the worst blocks of the selected one,
/// and the block and bits of the picked weight. It computes only while it is visible.
class ExplorePage : public QWidget {
  Q_OBJECT

 public:
  /// `setScheme` gets a button beside the tensor's name.
  explicit ExplorePage(Document& document, QAction* setScheme = nullptr, QWidget* parent = nullptr);

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  void layOut(QAction* setScheme);
  void forgetModel();
  void forgetTensor();
  void offerMeasures();

  void refresh();
  void markStale();
  void refreshMap();
  void refreshWorstBlocks();
  void refreshVerdict();
  void refreshBlock();
  void refreshPinnedBlock();

  Document& document_;
  ModelMapPlot* map_;
  QComboBox* measures_;
  QLabel* verdict_;
  HeatMapPlot* heatMap_;
  WorstBlockTable* worstBlocks_;
  BlockPlot* block_;
  StoredBitsCard* bits_;

  // What each request was last started for.
  std::optional<std::vector<std::size_t>> mapped_;
  ResultPointer ranked_;
  ResultPointer diagnosed_;
  std::pair<ResultPointer, Range> pinnedBlock_;

  HeatMapFeed feed_;
  RequestTracker mapping_{document_.scheduler()};
  RequestTracker ranking_{document_.scheduler()};
  RequestTracker diagnosing_{document_.scheduler()};
  RequestTracker decodingPinned_{document_.scheduler()};
};

}  // namespace quantscope
