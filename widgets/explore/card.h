#pragma once

#include <Qt>

class QLayout;
class QSplitter;
class QWidget;

namespace quantscope {

QWidget* cardOf(QLayout* content);

/// Two widgets with a handle between them, of which the first takes `firstPercent` of the room.
QSplitter* sideBySide(const char* name, Qt::Orientation orientation, QWidget* first,
                      QWidget* second, int firstPercent);

}  // namespace quantscope
