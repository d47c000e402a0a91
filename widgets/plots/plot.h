#pragma once

#include <QWidget>

class QCustomPlot;
class QHBoxLayout;
class QLabel;

namespace quantscope {

/// A QCustomPlot in the window's colours, under a title and a one-line note.
class Plot : public QWidget {
  Q_OBJECT

 public:
  /// Puts a control at the right of the title.
  void addControl(QWidget* control);

  void setNote(const QString& note, bool warning = false);
  QString note() const;

  /// What stands in place of the plot. Empty while there is something to draw.
  const QString& placeholder() const { return placeholder_; }

  /// The widget that is drawn on and takes the mouse.
  QWidget* canvasWidget() const;

 protected:
  Plot(const QString& name, const QString& title, const QString& explanation);

  QCustomPlot& canvas() const { return *canvas_; }
  void setPlaceholder(const QString& text);

  /// Makes the canvas match the data and the theme.
  virtual void draw() = 0;

  /// The tooltip for a point of the canvas.
  virtual QString describe(QPointF point) const = 0;

  void redraw();
  void changeEvent(QEvent* event) override;
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void styleAxes();

  QHBoxLayout* heading_;
  QLabel* note_;
  QLabel* message_;
  QCustomPlot* canvas_;
  QString placeholder_;
};

}  // namespace quantscope
