#pragma once

#include <QFrame>

class QLabel;

namespace quantscope {

/// Shows a failure or a notice in place, without blocking the window.
class Banner : public QFrame {
  Q_OBJECT

 public:
  Banner();

  void showMessage(const QString& message);

  /// A notice is quieter, and `hideNotice` leaves a failure standing.
  void showNotice(const QString& message);
  void hideNotice();

  /// Hides the banner if this is what it shows.
  void withdraw(const QString& message);
  QString message() const;

 private:
  void showText(const QString& message, bool failure);

  QLabel* icon_;
  QLabel* message_;
};

}  // namespace quantscope
