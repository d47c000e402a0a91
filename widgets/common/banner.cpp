#include "widgets/common/banner.h"

#include <QBoxLayout>
#include <QIcon>
#include <QPushButton>

#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// A list of many tensors must not push the views off the screen. The tooltip has the rest.
constexpr int kMostCharacters = 600;

}  // namespace

Banner::Banner() : icon_(new QLabel), message_(wrappingLabel()) {
  setObjectName("banner");
  icon_->setPixmap(QIcon(":/icons/warning.svg").pixmap(16));
  auto* dismiss = new QPushButton("Dismiss");
  dismiss->setObjectName("dismiss");
  setLook(dismiss, "small");
  connect(dismiss, &QPushButton::clicked, this, &QWidget::hide);

  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(12, 5, 8, 5);
  row->addWidget(icon_);
  row->addWidget(message_, 1);
  row->addWidget(dismiss);
  hide();
}

void Banner::showMessage(const QString& message) { showText(message, true); }

void Banner::showNotice(const QString& message) { showText(message, false); }

void Banner::hideNotice() {
  if (icon_->isHidden()) hide();
}

void Banner::showText(const QString& message, bool failure) {
  const bool tooLong = message.size() > kMostCharacters;
  message_->setText(tooLong ? message.left(kMostCharacters) + "…" : message);
  message_->setToolTip(tooLong ? plainToolTip(message.split('\n')) : QString());
  icon_->setVisible(failure);
  setLook(this, failure ? "banner" : "notice");
  show();
}

QString Banner::message() const { return message_->text(); }

}  // namespace quantscope
