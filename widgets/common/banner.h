#pragma once

#include <QFrame>
#include <functional>

class QBoxLayout;
class QLabel;

namespace quantscope {

/// Shows a failure or a notice in place, without blocking the window.
class Banner : public QFrame {
  Q_OBJECT

 public:
  struct Offer {
    QString text;
    std::function<void()> take;
  };

  Banner();

  void showMessage(const QString& message);

  /// A notice is quieter, and `hideNotice` leaves a failure standing.
  void showNotice(const QString& message);
  void hideNotice();

  /// Adds a button for each to what the banner shows now. A click on one dismisses that.
  void offer(const QList<Offer>& offers);

  /// Hides the banner if this is what it shows.
  void withdraw(const QString& message);
  QString message() const;

 private:
  void showText(const QString& message, bool failure);

  QLabel* icon_;
  QLabel* message_;
  QBoxLayout* offers_;
};

}  // namespace quantscope
