#pragma once

#include <QFrame>

class QLabel;

namespace quantscope {

/// Shows a failure in place, without blocking the window.
class Banner : public QFrame {
  Q_OBJECT

 public:
  Banner();

  void showMessage(const QString& message);
  QString message() const;

 private:
  QLabel* message_;
};

}  // namespace quantscope
