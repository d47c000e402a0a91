#include "widgets/plots/plot.h"

#include <qcustomplot.h>

#include <QTextDocumentFragment>
#include <QToolTip>
#include <cmath>
#include <functional>
#include <utility>

#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

namespace {

/// Lets plain QPainter code draw on a layer of the canvas, which owns it.
class Painting : public QCPLayerable {
 public:
  Painting(QCustomPlot* canvas, const char* layer, std::function<void(QPainter&)> paint)
      : QCPLayerable(canvas, layer), paint_(std::move(paint)) {}

 protected:
  void applyDefaultAntialiasingHint(QCPPainter*) const override {}

  void draw(QCPPainter* painter) override {
    painter->setFont(smallFont());
    paint_(*painter);
  }

 private:
  std::function<void(QPainter&)> paint_;
};

class IndexTicker : public QCPAxisTickerFixed {
 protected:
  QString getTickLabel(double tick, const QLocale&, QChar, int) override {
    return QString::number(std::llround(tick));
  }
};

}  // namespace

Plot::Plot(const QString& name, const QString& title, const QString& explanation)
    : note_(new ElidedLabel("muted")), message_(wrappingLabel("inset")), canvas_(new QCustomPlot) {
  setObjectName(name);
  setAccessibleName(title);
  setAccessibleDescription(explanation);
  QLabel* titleLabel = plainLabel(title, "heading");
  titleLabel->setToolTip(plainToolTip({explanation}));
  titleLabel->setFixedHeight(fontMetrics().height() + 8);
  heading_ = inRow({titleLabel, {note_, 1}}, 8);
  note_->setFont(scaledFont(0.92));
  message_->setAlignment(Qt::AlignCenter);
  message_->setMargin(8);
  message_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  message_->hide();

  canvas_->setMinimumSize(120, 80);
  canvas_->setFocusPolicy(Qt::NoFocus);
  setMargins(margins_);
  new Painting(canvas_, "axes", [this](QPainter& painter) { paint(painter); });
  new Painting(canvas_, "overlay", [this](QPainter& painter) { paintOverlay(painter); });
  new Painting(canvas_, "legend", [this](QPainter& painter) {
    paintLegend(painter, canvas_->viewport().adjusted(2, 0, -2, 0), legend_);
  });
  canvas_->installEventFilter(this);

  setLayout(inColumn({heading_, {canvas_, 1}, {message_, 1}}, 2));
  layout()->setContentsMargins(1, 0, 1, 1);  // For the ring of the keyboard's focus.
}

void Plot::addControl(QWidget* control) { heading_->addWidget(control); }

void Plot::setNote(const QString& note, bool warning) {
  note_->setText(note);
  setLook(note_, warning ? "warning" : "muted");
}

QString Plot::note() const { return note_->text(); }

void Plot::setLegend(Legend legend) {
  if (legend == legend_) return;
  legend_ = std::move(legend);
  setMargins(margins_);
  replotWhenPainted();
}

QString Plot::placeholder() const { return message_->text(); }

void Plot::setStale(bool stale) {
  if (std::exchange(stale_, stale) != stale) redraw();
}

QWidget* Plot::canvasWidget() const { return canvas_; }

QRect Plot::plotArea() const { return canvas_->axisRect()->rect(); }

QPointF Plot::toPixel(double x, double y) const {
  return {canvas_->xAxis->coordToPixel(x), canvas_->yAxis->coordToPixel(y)};
}

QPointF Plot::toCoordinates(QPointF pixel) const {
  return {canvas_->xAxis->pixelToCoord(pixel.x()), canvas_->yAxis->pixelToCoord(pixel.y())};
}

void Plot::setMargins(QMargins margins) {
  margins_ = margins;
  if (!legend_.empty()) margins.setTop(margins.top() + legendHeight() + 2);
  canvas_->axisRect()->setMinimumMargins(margins);
}

void Plot::tickIndices(QCPAxis& axis) {
  auto ticker = QSharedPointer<IndexTicker>::create();
  ticker->setScaleStrategy(QCPAxisTickerFixed::ssMultiples);
  ticker->setTickCount(4);
  axis.setTicker(ticker);
}

void Plot::announce(QPointF point) {
  const QString tip = describe(point);
  setAccessibleDescription(QTextDocumentFragment::fromHtml(tip).toPlainText());
  QToolTip::showText(canvas_->mapToGlobal(point.toPoint()), tip, canvas_);
}

void Plot::setPlaceholder(const QString& text) {
  message_->setText(text);
  message_->setVisible(!text.isEmpty());
  canvas_->setVisible(text.isEmpty());
}

void Plot::redraw() {
  if (!std::exchange(styled_, true)) styleAxes();
  draw();
  replotWhenPainted();
}

/// QCustomPlot's own queue would also replot what is hidden, and for frames that are never shown.
void Plot::replotWhenPainted() {
  outdated_ = true;
  canvas_->update();
}

/// QCustomPlot would replot at once, for each of the sizes that a layout goes through. Only the
/// axes cannot wait for the paint, since clicks use them.
void Plot::fitCanvas() {
  canvas_->setViewport(canvas_->rect());
  for (const auto phase :
       {QCPLayoutElement::upPreparation, QCPLayoutElement::upMargins, QCPLayoutElement::upLayout}) {
    canvas_->plotLayout()->update(phase);
  }
  replotWhenPainted();
}

void Plot::catchUp() {
  // The window may have moved to a screen of another density.
  outdated_ |= !qFuzzyCompare(canvas_->bufferDevicePixelRatio(), devicePixelRatioF());
  canvas_->setBufferDevicePixelRatio(devicePixelRatioF());
  canvas_->setAttribute(Qt::WA_UpdatesDisabled);  // Or it would ask to be painted once more.
  if (outdated_) {
    canvas_->replot(QCustomPlot::rpQueuedRefresh);
  } else if (overlayOutdated_) {
    canvas_->layer("overlay")->replot();
  }
  outdated_ = false;
  overlayOutdated_ = false;
  canvas_->setAttribute(Qt::WA_UpdatesDisabled, false);
}

void Plot::redrawOverlay() {
  overlayOutdated_ = true;
  canvas_->update();
}

void Plot::paintEvent(QPaintEvent*) {
  if (!hasFocus() || !window()->testAttribute(Qt::WA_KeyboardFocusChange)) return;
  QPainter painter(this);
  painter.setPen(theme().accent);
  painter.drawRect(
      (canvas_->isVisible() ? canvas_->geometry() : message_->geometry()).adjusted(-1, -1, 0, 0));
}

void Plot::changeEvent(QEvent* event) {
  // Later, as the style is still on its way through the children.
  if (event->type() == QEvent::StyleChange || event->type() == QEvent::PaletteChange) {
    styled_ = false;
    QMetaObject::invokeMethod(this, &Plot::redraw, Qt::QueuedConnection);
  }
  QWidget::changeEvent(event);
}

bool Plot::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() == QEvent::Paint) catchUp();
  if (event->type() == QEvent::MouseButtonPress) {
    const auto* mouse = static_cast<QMouseEvent*>(event);
    if (mouse->button() == Qt::LeftButton) press(mouse->position());
  }
  if (event->type() == QEvent::Resize) {
    fitCanvas();
    return true;
  }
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
    axis->setTickLabelFont(smallFont());
    axis->setTickLabelColor(colors.muted);
    axis->setLabelFont(smallFont());
    axis->setLabelColor(colors.muted);
    axis->setLabelPadding(2);
    axis->setPadding(1);
    axis->setNumberFormat("g");
    axis->grid()->setPen(horizontal ? QPen(Qt::NoPen) : QPen(colors.line));
    axis->grid()->setZeroLinePen(Qt::NoPen);
  }
}

}  // namespace quantscope
