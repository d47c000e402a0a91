#pragma once

#include <QWidget>

#include "widgets/plots/legend.h"

class QBoxLayout;
class QCPAxis;
class QCustomPlot;
class QLabel;

namespace quantscope {

/// A QCustomPlot in the window's colours, under a title and a one-line note. The title is its
/// accessible name. All else is drawn within the canvas, so that a saved picture is whole.
class Plot : public QWidget {
  Q_OBJECT

 public:
  /// Puts a control at the right of the title.
  void addControl(QWidget* control);

  void setNote(const QString& note, bool warning = false);
  QString note() const;

  /// Stands in one line above the plot.
  void setLegend(Legend legend);
  const Legend& legend() const { return legend_; }

  /// What stands in place of the plot. Empty while there is something to draw.
  QString placeholder() const;

  /// Asks for what is drawn to be dimmed, as the settings have left it behind.
  void setStale(bool stale);
  virtual bool isStale() const { return stale_; }

  QCustomPlot& canvas() const { return *canvas_; }

  /// The same, for those who need not know QCustomPlot. It takes the mouse.
  QWidget* canvasWidget() const;

  /// Within the axes, in the pixels of the canvas.
  QRect plotArea() const;
  QPointF toPixel(double x, double y) const;
  QPointF toCoordinates(QPointF pixel) const;

 protected:
  Plot(const QString& name, const QString& title, const QString& explanation);

  void setPlaceholder(const QString& text);

  /// The least room around the plot area, without the legend's.
  void setMargins(QMargins margins);

  /// Gives an axis ticks at whole numbers only, with all their digits.
  static void tickIndices(QCPAxis& axis);

  /// Makes the canvas match the data and the theme.
  virtual void draw() = 0;

  /// Paints over the graphs what QCustomPlot has no class for.
  virtual void paint(QPainter&) const {}

  /// Paints what follows the selection, on a layer that is redrawn alone.
  virtual void paintOverlay(QPainter&) const {}

  /// The tooltip for a point of the canvas.
  virtual QString describe(QPointF point) const = 0;

  /// The left button was pressed at a point of the canvas.
  virtual void press(QPointF) {}

  /// Tells a user of the keyboard, and a screen reader, what the mouse would show at `point`.
  void announce(QPointF point);

  void redraw();
  void redrawOverlay();
  void changeEvent(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void styleAxes();
  void replotWhenPainted();
  void fitCanvas();
  void catchUp();

  QBoxLayout* heading_;
  QLabel* note_;
  QLabel* message_;
  QCustomPlot* canvas_;
  Legend legend_;
  QMargins margins_{0, 5, 8, 0};
  bool stale_ = false;
  bool styled_ = false;
  bool outdated_ = true;  ///< Whether the canvas' buffers lag behind its graphs.
  bool overlayOutdated_ = false;
};

}  // namespace quantscope
