#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/planner/planner.h"
#include "widgets/plots/plot.h"

namespace quantscope {

/// The least loss for each size, with single schemes and presets beside it.
class BudgetPlot : public Plot {
  Q_OBJECT

 public:
  /// Someone's file, or the setting that is compared with those.
  struct Rival {
    QString name;
    Cost cost;
    bool isMeasured = false;  ///< Whether its loss is the divergence of a run.
  };

  BudgetPlot();

  void setCurve(std::vector<Cost> frontier, std::vector<Baseline> baselines, bool isEstimate);
  void setRivals(std::vector<Rival> rivals);
  const std::vector<Rival>& rivals() const { return rivals_; }

  /// Takes the curve away, and says why.
  void showMessage(const QString& message);

  /// What is added to the tensors' bytes to give the size that is shown.
  void setExtraBytes(std::int64_t bytes, bool withCache);
  void setLossTitle(const QString& title);
  void setCurrent(std::optional<Cost> current);
  void setPinned(std::optional<Cost> pinned);
  const std::optional<Cost>& current() const { return current_; }
  const std::optional<Cost>& pinned() const { return pinned_; }

  const std::vector<Baseline>& baselines() const { return baselines_; }

  /// Where a cost lies on the canvas.
  QPointF pointOf(const Cost& cost) const;

 signals:
  /// The user has pressed or dragged at a size, given in the tensors' bytes.
  void picked(qint64 tensorBytes);

 protected:
  void draw() override;
  void paint(QPainter& painter) const override;
  QString describe(QPointF point) const override;

 private:
  QPointF coordinatesOf(const Cost& cost) const;
  const Baseline* baselineNear(QPointF point) const;
  void pick(QPointF point);
  void fitAxes();
  void paintNames(QPainter& painter) const;

  std::vector<Cost> frontier_;
  std::vector<Baseline> baselines_;
  std::vector<Rival> rivals_;
  bool isEstimate_ = false;
  std::optional<Cost> current_;
  std::optional<Cost> pinned_;
  std::int64_t extraBytes_ = 0;
  bool withCache_ = false;
  double bytesPerUnit_ = 1;  ///< Of the size axis.
};

}  // namespace quantscope
