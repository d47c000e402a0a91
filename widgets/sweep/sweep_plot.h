#pragma once

#include <QStringList>
#include <optional>
#include <vector>

#include "kernels/schemes/scheme.h"
#include "widgets/plots/plot.h"

namespace quantscope {

/// SQNR against bits per weight for schemes of all families, under the Gaussian bound.
class SweepPlot : public Plot {
  Q_OBJECT

 public:
  struct Marker {
    double bits = 0;
    double sqnrDb = 0;
    QStringList tip;
  };
  struct Dot : Marker {
    Scheme scheme;
    bool usual = false;  ///< The others are drawn small.
    bool current = false;
  };

  SweepPlot();

  /// `pinned` is where the pinned setting lies, which need not be any one scheme.
  void setDots(std::vector<Dot> dots, std::optional<Marker> pinned = {});
  const std::optional<Marker>& pinned() const { return pinned_; }

  /// By bits per weight.
  const std::vector<Dot>& dots() const { return dots_; }
  QPointF pointOf(const Marker& spot) const;

 signals:
  void chosen(const quantscope::Scheme& scheme);

 protected:
  void draw() override;
  void paint(QPainter& painter) const override;
  void paintOverlay(QPainter& painter) const override;
  QString describe(QPointF point) const override;
  void keyPressEvent(QKeyEvent* event) override;
  void press(QPointF point) override;
  void focusOutEvent(QFocusEvent* event) override;

 private:
  double heightOf(double bits, double sqnrDb) const;
  const Dot* dotAt(QPointF point) const;
  const Dot* focusedDot() const;
  void paintCurve(QPainter& painter, bool (*isOfFamily)(const Scheme&)) const;
  void paintKey(QPainter& painter) const;

  std::vector<Dot> dots_;
  std::optional<Marker> pinned_;
  std::optional<Scheme> focused_;
  bool showsGap_ = false;
};

}  // namespace quantscope
