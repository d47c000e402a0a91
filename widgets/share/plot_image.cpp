#include "widgets/share/plot_image.h"

#include <qcustomplot.h>

#include <QBuffer>
#include <QPdfWriter>
#include <QSvgGenerator>
#include <algorithm>

#include "widgets/common/theme.h"
#include "widgets/plots/plot.h"

namespace quantscope {
namespace {

constexpr int kMargin = 12;
constexpr int kPixelRatio = 2;

/// In the window a plot may be too small to stand alone in a document.
constexpr QSize kLeastCanvas(640, 360);

/// A plot with the margins and the heading that it gets in a file.
class Sheet {
 public:
  explicit Sheet(QWidget& widget)
      : widget_(widget),
        plot_(qobject_cast<Plot*>(&widget)),
        body_(plot_ ? plot_->canvasWidget()->size().expandedTo(kLeastCanvas) : widget.size()),
        heading_(widget.fontMetrics().height() + 8) {}

  QSize size() const { return body_.grownBy({kMargin, kMargin + heading_, kMargin, kMargin}); }

  void paint(QPaintDevice& device, bool vector) const {
    QCPPainter painter(&device);
    painter.setMode(QCPPainter::pmVectorized, vector);
    painter.fillRect(QRect({}, size()), theme().surface);
    painter.save();
    painter.translate(kMargin, kMargin + heading_);
    if (plot_) {
      plot_->canvas().toPainter(&painter, body_.width(), body_.height());
      plot_->canvas().replot();  // Its axes are still laid out for the sheet, and clicks use them.
    } else {
      widget_.render(&painter, {}, {}, QWidget::DrawChildren);
    }
    painter.restore();
    paintHeading(painter);
  }

 private:
  void paintHeading(QPainter& painter) const {
    const QString title = widget_.accessibleName();
    QRect line(kMargin, kMargin, body_.width(), heading_ - 4);
    painter.setFont(scaledFont(1, true));
    painter.setPen(theme().text);
    painter.drawText(line, Qt::AlignVCenter, title);
    if (!plot_) return;
    line.setLeft(line.left() + painter.fontMetrics().horizontalAdvance(title) + 10);
    painter.setFont(scaledFont(0.92));
    painter.setPen(theme().muted);
    painter.drawText(line, Qt::AlignVCenter,
                     painter.fontMetrics().elidedText(plot_->note(), Qt::ElideRight, line.width()));
  }

  QWidget& widget_;
  Plot* plot_;
  QSize body_;
  int heading_;
};

// Both take the screen's resolution, so that a font has the size that the plot was laid out for.

void writeSvg(QWidget& plot, QIODevice& out) {
  const Sheet sheet(plot);
  QSvgGenerator svg;
  svg.setOutputDevice(&out);
  svg.setResolution(plot.logicalDpiY());
  svg.setSize(sheet.size());
  svg.setViewBox(QRect({}, sheet.size()));
  sheet.paint(svg, true);
}

void writePdf(QWidget& plot, QIODevice& out) {
  const Sheet sheet(plot);
  QPdfWriter pdf(&out);
  pdf.setTitle(plot.accessibleName());
  pdf.setCreator("Quantscope");
  pdf.setResolution(plot.logicalDpiY());
  pdf.setPageSize(QPageSize(QSizeF(sheet.size()) / plot.logicalDpiY(), QPageSize::Inch, {},
                            QPageSize::ExactMatch));
  pdf.setPageMargins({});
  sheet.paint(pdf, true);
}

}  // namespace

QString extensionOf(ImageFormat format) {
  if (format == ImageFormat::Png) return "png";
  return format == ImageFormat::Svg ? "svg" : "pdf";
}

bool isSavablePlot(const QWidget& widget) {
  const auto* plot = qobject_cast<const Plot*>(&widget);
  return plot ? plot->placeholder().isEmpty() : widget.property("plot").toBool();
}

QList<QWidget*> savablePlotsIn(const QWidget& window) {
  QList<QWidget*> plots = window.findChildren<QWidget*>();
  plots.removeIf(
      [](const QWidget* widget) { return !widget->isVisible() || !isSavablePlot(*widget); });
  std::ranges::sort(plots, {}, [](const QWidget* plot) {
    const QPoint corner = plot->mapToGlobal(QPoint());
    return std::pair(corner.y(), corner.x());
  });
  return plots;
}

QImage pictureOf(QWidget& plot) {
  const Sheet sheet(plot);
  QImage image(sheet.size() * kPixelRatio, QImage::Format_RGB32);
  image.setDevicePixelRatio(kPixelRatio);
  sheet.paint(image, false);
  return image;
}

QByteArray encodePlot(QWidget& plot, ImageFormat format) {
  QBuffer buffer;
  buffer.open(QIODevice::WriteOnly);
  if (format == ImageFormat::Png) pictureOf(plot).save(&buffer, "PNG");
  if (format == ImageFormat::Svg) writeSvg(plot, buffer);
  if (format == ImageFormat::Pdf) writePdf(plot, buffer);
  return buffer.data();
}

}  // namespace quantscope
