#pragma once

#include <QFrame>

#include "app/window/preferences.h"

class QBoxLayout;
class QGridLayout;
class QLabel;
class QMenu;
class QPushButton;

namespace quantscope {

/// The ways to open a model. It fills a window that has none, and is a band above one that has.
class WelcomePage : public QFrame {
  Q_OBJECT

 public:
  /// Each action gets a button, and the first has the focus. `openByName` heads the menu of the
  /// models in the Hugging Face cache.
  WelcomePage(const QList<QAction*>& actions, QAction& openByName);

  void setFilling(bool filling);
  bool isFilling() const { return filling_; }

 signals:
  void modelChosen(const QString& path);
  void dismissed();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void listModels();
  void addLinks(const QString& caption, const QString& name,
                const QList<preferences::Recent>& models);
  void listCached(QMenu& menu);

  QBoxLayout* parts_;
  QLabel* icon_;
  QGridLayout* recent_;
  QPushButton* dismiss_;
  bool filling_ = false;
};

}  // namespace quantscope
