#pragma once

#include <QBoxLayout>
#include <initializer_list>

class QSplitter;

namespace quantscope {

/// A widget or a layout, and its share of the spare room.
struct LayoutPart {
  LayoutPart(QWidget* widget, int stretch = 0) : widget(widget), stretch(stretch) {}
  LayoutPart(QLayout* layout, int stretch = 0) : layout(layout), stretch(stretch) {}

  QWidget* widget = nullptr;
  QLayout* layout = nullptr;
  int stretch;
};

/// Layouts without margins. A `spacing` of -1 is that of the layout around, or of the style.
QBoxLayout* inRow(std::initializer_list<LayoutPart> parts, int spacing = -1);
QBoxLayout* inColumn(std::initializer_list<LayoutPart> parts, int spacing = -1);

/// A frame with the look of a card around `content`. Qt styles all that a widget holds again when
/// its parent changes, so a large page is quicker made from the outside in, naming each `parent`.
QWidget* cardOf(QLayout* content, QWidget* parent = nullptr);

/// The same around widgets, one above the other.
QWidget* inCard(std::initializer_list<LayoutPart> parts);

/// The window remembers the place of its handle under `name`.
QSplitter* emptySplitter(const char* name, Qt::Orientation orientation, QWidget* parent = nullptr);

/// The same around two widgets, of which the first takes `firstPercent` of the room.
QSplitter* sideBySide(const char* name, Qt::Orientation orientation, QWidget* first,
                      QWidget* second, int firstPercent);
void shareRoom(QSplitter& splitter, int firstPercent);

}  // namespace quantscope
