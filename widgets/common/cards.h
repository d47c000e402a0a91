#pragma once

#include <Qt>
#include <initializer_list>

class QLayout;
class QSplitter;
class QWidget;

namespace quantscope {

/// A frame with the look of a card around `content`. Qt styles all that a widget holds again when
/// its parent changes, so a large page is quicker made from the outside in, naming each `parent`.
QWidget* cardOf(QLayout* content, QWidget* parent = nullptr);

/// The same around widgets, one above the other.
QWidget* inCard(std::initializer_list<QWidget*> parts);

/// The window remembers the place of its handle under `name`.
QSplitter* emptySplitter(const char* name, Qt::Orientation orientation, QWidget* parent = nullptr);

/// The same around two widgets, of which the first takes `firstPercent` of the room.
QSplitter* sideBySide(const char* name, Qt::Orientation orientation, QWidget* first,
                      QWidget* second, int firstPercent);
void shareRoom(QSplitter& splitter, int firstPercent);

}  // namespace quantscope
