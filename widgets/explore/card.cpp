#include "widgets/explore/card.h"

#include <QLayout>
#include <QSplitter>

#include "widgets/common/theme.h"

namespace quantscope {

QWidget* cardOf(QLayout* content) {
  auto* card = new QFrame;
  setLook(card, "card");
  card->setLayout(content);
  content->setContentsMargins(12, 8, 10, 8);
  return card;
}

QSplitter* sideBySide(const char* name, Qt::Orientation orientation, QWidget* first,
                      QWidget* second, int firstPercent) {
  auto* splitter = new QSplitter(orientation);
  splitter->setObjectName(name);
  splitter->setHandleWidth(8);
  splitter->setChildrenCollapsible(false);
  splitter->addWidget(first);
  splitter->addWidget(second);
  splitter->setSizes({100 * firstPercent, 100 * (100 - firstPercent)});  // Taken as shares.
  return splitter;
}

}  // namespace quantscope
