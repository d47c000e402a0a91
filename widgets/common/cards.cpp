#include "widgets/common/cards.h"

#include <QBoxLayout>
#include <QSplitter>

#include "widgets/common/theme.h"

namespace quantscope {

QWidget* cardOf(QLayout* content, QWidget* parent) {
  auto* card = new QFrame(parent);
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

QSplitter* emptySplitter(const char* name, Qt::Orientation orientation, QWidget* parent) {
  auto* splitter = new QSplitter(orientation, parent);
  splitter->setObjectName(name);
  splitter->setHandleWidth(8);
  splitter->setChildrenCollapsible(false);
  return splitter;
}

QSplitter* sideBySide(const char* name, Qt::Orientation orientation, QWidget* first,
                      QWidget* second, int firstPercent) {
  QSplitter* splitter = emptySplitter(name, orientation);
  splitter->addWidget(first);
  splitter->addWidget(second);
  shareRoom(*splitter, firstPercent);
  return splitter;
}

void shareRoom(QSplitter& splitter, int firstPercent) {
  splitter.setSizes({100 * firstPercent, 100 * (100 - firstPercent)});  // Taken as shares.
}

}  // namespace quantscope
