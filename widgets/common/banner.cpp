#include "widgets/common/banner.h"

#include <QIcon>
#include <QPushButton>

#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// A list of many tensors must not push the views off the screen. The tooltip has the rest.
constexpr int kMostCharacters = 600;

/// A click hides it. Had it taken the keyboard, that would go on to the settings.
QPushButton* makeBannerButton(const QString& name, const QString& text) {
  QPushButton* button = makeButton(name, text, {}, "small");
  button->setFocusPolicy(Qt::TabFocus);
  return button;
}

}  // namespace

Banner::Banner() : icon_(new QLabel), message_(wrappingLabel()), offers_(inRow({})) {
  setObjectName("banner");
  icon_->setPixmap(QIcon(":/icons/warning.svg").pixmap(16));
  QPushButton* dismiss = makeBannerButton("dismiss", "Dismiss");
  connect(dismiss, &QPushButton::clicked, this, &QWidget::hide);
  setLayout(inRow({icon_, {message_, 1}, offers_, dismiss}));
  layout()->setContentsMargins(12, 5, 8, 5);
  hide();
}

void Banner::showMessage(const QString& message) { showText(message, true); }

void Banner::showNotice(const QString& message) { showText(message, false); }

void Banner::hideNotice() {
  if (icon_->isHidden()) hide();
}

void Banner::offer(const QList<Offer>& offers) {
  for (const Offer& offer : offers) {
    QPushButton* button = makeBannerButton("offer", offer.text);
    connect(button, &QPushButton::clicked, this, [this, take = offer.take] {
      hide();
      take();
    });
    offers_->addWidget(button);
    button->show();
  }
}

void Banner::withdraw(const QString& message) {
  if (message_->text().startsWith(message.left(kMostCharacters))) hide();
}

void Banner::showText(const QString& message, bool failure) {
  while (QLayoutItem* item = offers_->takeAt(0)) {
    item->widget()->hide();
    item->widget()->deleteLater();  // It may be in the middle of its click.
    delete item;
  }
  const bool tooLong = message.size() > kMostCharacters;
  message_->setText(tooLong ? message.left(kMostCharacters) + "…" : message);
  message_->setToolTip(tooLong ? plainToolTip(message.split('\n')) : QString());
  icon_->setVisible(failure);
  setLook(this, failure ? "banner" : "notice");
  show();
}

QString Banner::message() const { return message_->text(); }

}  // namespace quantscope
