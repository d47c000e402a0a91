#pragma once

#include <QWidget>

namespace quantscope {

/// The plot of a model card, as its readers will see it but for the dark theme's colours.
class CardPlot : public QWidget {
 public:
  CardPlot();

  /// An SVG, or nothing while there is none. Only files that are measured give one.
  void setDrawing(const QByteArray& svg, bool measures);
  bool hasDrawing() const { return !svg_.isEmpty(); }

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  QByteArray svg_;
  bool measures_ = true;
};

}  // namespace quantscope
