#pragma once

#include <QAbstractButton>

#include "widgets/bytes/packed_pages.h"

namespace quantscope {

/// One line with the first packed bytes of each plane, for a view that has no room for more.
class ByteGlimpse : public QAbstractButton {
 public:
  explicit ByteGlimpse(PackedPages& pages);

  QSize sizeHint() const override;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  void paintPlane(QPainter& painter, int plane, QRect room) const;

  PackedPages& pages_;
};

}  // namespace quantscope
