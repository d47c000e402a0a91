#include "widgets/common/cards.h"

#include <QBoxLayout>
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

QWidget* inCard(std::initializer_list<QWidget*> parts) {
  auto* column = new QVBoxLayout;
  for (QWidget* part : parts) column->addWidget(part);
  return cardOf(column);
}

QSplitter* sideBySide(const char* name, Qt::Orientation orientation, QWidget* first,
                      QWidget* second, int firstPercent) {
  auto* splitter = new QSplitter(orientation);
  splitter->setObjectName(name);
  splitter->setHandleWidth(8);
  splitter->setChildrenCollapsible(false);
  splitter->addWidget(first);
  splitter->addWidget(second);
  shareRoom(*splitter, firstPercent);
  return splitter;
}

void shareRoom(QSplitter& splitter, int firstPercent) {
  splitter.setSizes({100 * firstPercent, 100 * (100 - firstPercent)});  // Taken as shares.
}

}  // namespace quantscope
