#include "widgets/plots/plot.h"

#include <qcustomplot.h>

#include <QBoxLayout>
#include <QToolTip>

#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

Plot::Plot(const QString& name, const QString& title, const QString& explanation)
    : heading_(new QHBoxLayout),
      note_(new ElidedLabel("muted")),
      message_(wrappingLabel("muted")),
      canvas_(new QCustomPlot) {
  setObjectName(name);
  setAccessibleName(title);
  QLabel* titleLabel = plainLabel(title, "heading");
  titleLabel->setToolTip(plainToolTip({explanation}));
  titleLabel->setFixedHeight(fontMetrics().height() + 8);
  heading_->setSpacing(8);
  heading_->addWidget(titleLabel);
  heading_->addWidget(note_, 1);
  note_->setFont(scaledFont(0.92));
  message_->setAlignment(Qt::AlignCenter);
  message_->setMargin(8);
  setLook(message_, "inset");
  message_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  message_->hide();

  canvas_->setMinimumSize(120, 80);
  canvas_->setFocusPolicy(Qt::NoFocus);
  canvas_->axisRect()->setMinimumMargins({0, 5, 8, 0});
  canvas_->installEventFilter(this);

  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(2);
  column->addLayout(heading_);
  column->addWidget(canvas_, 1);
  column->addWidget(message_, 1);
}

void Plot::addControl(QWidget* control) { heading_->addWidget(control); }

void Plot::setNote(const QString& note, bool warning) {
  note_->setText(note);
  setLook(note_, warning ? "warning" : "muted");
}

QString Plot::note() const { return note_->text(); }

QWidget* Plot::canvasWidget() const { return canvas_; }

void Plot::setPlaceholder(const QString& text) {
  placeholder_ = text;
  message_->setText(text);
  message_->setVisible(!text.isEmpty());
  canvas_->setVisible(text.isEmpty());
}

void Plot::redraw() {
  styleAxes();
  draw();
  canvas_->replot(QCustomPlot::rpQueuedReplot);
}

void Plot::changeEvent(QEvent* event) {
  // Later, as the style is still on its way through the children.
  if (event->type() == QEvent::StyleChange || event->type() == QEvent::PaletteChange) {
    QMetaObject::invokeMethod(this, &Plot::redraw, Qt::QueuedConnection);
  }
  QWidget::changeEvent(event);
}

bool Plot::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::eventFilter(watched, event);
  const auto* help = static_cast<QHelpEvent*>(event);
  QToolTip::showText(help->globalPos(), describe(help->pos()), canvas_);
  return true;
}

void Plot::styleAxes() {
  const Theme& colors = theme();
  canvas_->setBackground(colors.surface);
  for (QCPAxis* axis : {canvas_->xAxis, canvas_->yAxis}) {
    const bool horizontal = axis == canvas_->xAxis;
    axis->setBasePen(horizontal ? QPen(colors.border) : QPen(Qt::NoPen));
    axis->setTickPen(axis->basePen());
    axis->setTickLength(0, 3);
    axis->setSubTicks(false);
    axis->setTickLabelPadding(2);
    axis->setTickLabelFont(scaledFont(0.85));
    axis->setTickLabelColor(colors.muted);
    axis->setLabelFont(scaledFont(0.85));
    axis->setLabelColor(colors.muted);
    axis->setLabelPadding(2);
    axis->setPadding(1);
    axis->setNumberFormat("g");
    axis->grid()->setPen(horizontal ? QPen(Qt::NoPen) : QPen(colors.line));
    axis->grid()->setZeroLinePen(Qt::NoPen);
  }
}

}  // namespace quantscope
