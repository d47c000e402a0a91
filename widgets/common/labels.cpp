#include "widgets/common/labels.h"

#include <QHelpEvent>
#include <QPainter>
#include <QToolTip>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

QLabel* plainLabel(const QString& text, const char* look) {
  auto* label = new QLabel(text);
  label->setTextFormat(Qt::PlainText);
  setLook(label, look);
  return label;
}

QLabel* wrappingLabel(const char* look) {
  QLabel* label = plainLabel({}, look);
  label->setWordWrap(true);
  label->setMinimumWidth(1);
  label->setTextInteractionFlags(Qt::TextSelectableByMouse);
  return label;
}

ElidedLabel::ElidedLabel(const char* look, Qt::TextElideMode mode) : mode_(mode) {
  setTextFormat(Qt::PlainText);
  setLook(this, look);
}

QSize ElidedLabel::minimumSizeHint() const { return {0, fontMetrics().height()}; }

bool ElidedLabel::event(QEvent* event) {
  if (event->type() == QEvent::ToolTip && toolTip().isEmpty() && sizeHint().width() > width()) {
    QToolTip::showText(static_cast<QHelpEvent*>(event)->globalPos(), plainToolTip({text()}), this);
    return true;
  }
  return QLabel::event(event);
}

void ElidedLabel::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  painter.setPen(palette().color(foregroundRole()));
  const QRect area = contentsRect();
  painter.drawText(area, static_cast<int>(alignment()) | Qt::TextSingleLine,
                   fontMetrics().elidedText(text(), mode_, area.width() + 1));
}

}  // namespace quantscope
