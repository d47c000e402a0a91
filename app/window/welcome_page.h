#pragma once

#include <QFrame>

class QBoxLayout;
class QGridLayout;
class QLabel;
class QPushButton;

namespace quantscope {

/// The ways to open a model. It fills a window that has none, and is a band above one that has.
class WelcomePage : public QFrame {
  Q_OBJECT

 public:
  /// Each action gets a button, and the first has the focus.
  explicit WelcomePage(const QList<QAction*>& actions);

  void setFilling(bool filling);
  bool isFilling() const { return filling_; }

 signals:
  void recentChosen(const QString& path);
  void dismissed();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void listRecent();

  QBoxLayout* parts_;
  QLabel* icon_;
  QGridLayout* recent_;
  QPushButton* dismiss_;
  bool filling_ = false;
};

}  // namespace quantscope
