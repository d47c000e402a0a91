#pragma once

#include <QLabel>

namespace quantscope {

/// A label that never reads its text as markup. `look` is one of style.qss.
QLabel* plainLabel(const QString& text = {}, const char* look = "");

/// Like plainLabel, but it wraps, and takes whatever width it is given.
QLabel* wrappingLabel(const char* look = "");

/// One line of plain text that gives way when room is short, and then shows all of it on hover.
class ElidedLabel : public QLabel {
 public:
  explicit ElidedLabel(const char* look = "", Qt::TextElideMode mode = Qt::ElideRight);

  QSize minimumSizeHint() const override;

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;

 private:
  Qt::TextElideMode mode_;
};

}  // namespace quantscope
