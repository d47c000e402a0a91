#pragma once

#include <QByteArray>
#include <QImage>
#include <QList>

class QWidget;

namespace quantscope {

enum class ImageFormat { Png, Svg, Pdf };

/// In lower case, without a dot.
QString extensionOf(ImageFormat format);

/// A Plot that has something to draw, or a widget that paints itself and has the property "plot".
bool isSavablePlot(const QWidget& widget);

/// Those that are in sight, from the top left on.
QList<QWidget*> savablePlotsIn(const QWidget& window);

/// The plot as it is shown, under its title, at twice its size in pixels.
QImage pictureOf(QWidget& plot);

/// The same as the bytes of a file. SVG and PDF keep lines and text as such.
QByteArray encodePlot(QWidget& plot, ImageFormat format);

}  // namespace quantscope
