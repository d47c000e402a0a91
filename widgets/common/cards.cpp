#include "widgets/common/cards.h"

#include <QSplitter>

#include "widgets/common/theme.h"

namespace quantscope {
namespace {

QBoxLayout* filledWith(QBoxLayout* box, std::initializer_list<LayoutPart> parts, int spacing) {
  box->setContentsMargins(0, 0, 0, 0);
  box->setSpacing(spacing);
  for (const LayoutPart& part : parts) {
    if (part.widget) box->addWidget(part.widget, part.stretch);
    if (part.layout) box->addLayout(part.layout, part.stretch);
  }
  return box;
}

}  // namespace

QBoxLayout* inRow(std::initializer_list<LayoutPart> parts, int spacing) {
  return filledWith(new QHBoxLayout, parts, spacing);
}

QBoxLayout* inColumn(std::initializer_list<LayoutPart> parts, int spacing) {
  return filledWith(new QVBoxLayout, parts, spacing);
}

QWidget* cardOf(QLayout* content, QWidget* parent) {
  auto* card = new QFrame(parent);
  setLook(card, "card");
  card->setLayout(content);
  content->setContentsMargins(12, 8, 10, 8);
  return card;
}

QWidget* inCard(std::initializer_list<LayoutPart> parts) { return cardOf(inColumn(parts)); }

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
