#pragma once

#include <Qt>
#include <initializer_list>

class QLayout;
class QSplitter;
class QWidget;

namespace quantscope {

/// A frame with the look of a card around `content`.
QWidget* cardOf(QLayout* content);

/// The same around widgets, one above the other.
QWidget* inCard(std::initializer_list<QWidget*> parts);

/// Two widgets with a handle between them, of which the first takes `firstPercent` of the room.
/// The window remembers the handle's place under `name`.
QSplitter* sideBySide(const char* name, Qt::Orientation orientation, QWidget* first,
                      QWidget* second, int firstPercent);
void shareRoom(QSplitter& splitter, int firstPercent);

}  // namespace quantscope
