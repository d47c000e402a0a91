#pragma once

#include <QWidget>

namespace quantscope {

/// A number under its caption, with a tooltip that explains it.
class FigureReadout : public QWidget {
  Q_OBJECT

 public:
  /// `scale` is the size of the value's font, against the application's.
  FigureReadout(const QString& name, QString caption, const QString& explanation,
                double scale = 1.1);

  void setCaption(const QString& caption);
  const QString& caption() const { return caption_; }

  /// `detail` follows the value in small type.
  void setValue(const QString& value, bool stale, const QString& detail = {});
  const QString& value() const { return value_; }
  const QString& detail() const { return detail_; }
  bool isStale() const { return stale_; }

  QSize sizeHint() const override;
  QSize minimumSizeHint() const override;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  QString caption_;
  QString value_;
  QString detail_;
  QFont valueFont_;
  bool stale_ = false;
};

}  // namespace quantscope
