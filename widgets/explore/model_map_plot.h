#pragma once

#include <QTimer>
#include <cstddef>
#include <optional>
#include <vector>

#include "engine/analysis/meters/measure.h"
#include "engine/inspect/color_scale.h"
#include "engine/inspect/model_map.h"
#include "widgets/plots/plot.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

namespace quantscope {

/// The quantized tensors by depth and role, each cell in the colour of its worst. A click or the
/// arrow keys select that tensor, at its largest error.
class ModelMapPlot : public Plot {
  Q_OBJECT

 public:
  ModelMapPlot(const ResultStore& store, const ResultStore& pinned, Selection& selection);

  /// It must be of the store's model.
  void setMap(ModelMap map);
  void setMeasure(Measure measure);

  const ModelMap& map() const { return map_; }

  /// Where a tensor's cell lies on the canvas, if it has one.
  std::optional<QRectF> cellOf(std::size_t tensor) const;

 protected:
  void draw() override;
  void paint(QPainter& painter) const override;
  void paintOverlay(QPainter& painter) const override;
  QString describe(QPointF point) const override;
  void keyPressEvent(QKeyEvent* event) override;
  void showEvent(QShowEvent* event) override;
  void press(QPointF point) override;

 private:
  /// A cell's worst tensor. The SQNR is infinite where there is no error, or no figure yet.
  struct Shade {
    std::size_t tensor = 0;
    double sqnrDb = 0;
  };

  std::vector<Shade> shadesOf(const ResultStore& store) const;
  QColor colorOf(double sqnrDb) const;
  QString textOf(double sqnrDb, const ResultStore& store, int decimals = 2) const;

  bool turnsColumnLabels() const;
  int rowLabelWidth() const;
  QRectF grid() const;
  QRectF boxOf(const ModelMap::Cell& cell, const QRectF& grid) const;
  void paintLabels(QPainter& painter, const QRectF& grid) const;

  std::optional<std::size_t> cellAt(QPointF point) const;
  std::optional<std::size_t> cellHolding(std::optional<std::size_t> tensor) const;
  void select(std::size_t cell);

  const ResultStore& store_;
  const ResultStore& pinned_;
  Selection& selection_;
  ModelMap map_;
  Measure measure_ = Measure::Weight;
  std::vector<Shade> shades_;        ///< By cell.
  std::vector<Shade> pinnedShades_;  ///< Empty while nothing is pinned.
  std::optional<std::size_t> worstCell_;
  SqnrColors colors_;
  QTimer throttle_;
};

}  // namespace quantscope
