#pragma once

#include <QStringList>
#include <QWidget>
#include <vector>

#include "kernels/schemes/layout.h"

namespace quantscope {

/// The colour, name and size of each field of a layout, on as many lines as they need. A label of
/// rich text would take longer to lay out than a GPU to analyse a layer.
class FieldLegend : public QWidget {
  Q_OBJECT

 public:
  FieldLegend();

  void setFields(const Layout& layout);
  QString text() const { return entries_.join(", "); }

  QSize sizeHint() const override;
  int heightForWidth(int width) const override;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  std::vector<QRect> boxesWithin(int width) const;

  QStringList entries_;
  std::vector<int> widths_;
};

}  // namespace quantscope
