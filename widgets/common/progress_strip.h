#pragma once

#include <QElapsedTimer>
#include <QTimer>
#include <QWidget>

#include "engine/export/time_left.h"

class QLabel;
class QProgressBar;
class QPushButton;

namespace quantscope {

/// Progress and the time left, with Stop, which turns into Resume. Work that ends quickly never
/// shows it.
class ProgressStrip : public QWidget {
  Q_OBJECT

 public:
  ProgressStrip();

  void start(const QString& activity);
  void setProgress(Progress progress);
  void offerResume(const QString& state);
  void finish();

 signals:
  void stopRequested();
  void resumeRequested();

 private:
  QLabel* label_;
  QProgressBar* bar_;
  QPushButton* stop_;
  QPushButton* resume_;
  QTimer delay_;
  QString activity_;
  QElapsedTimer clock_;
  TimeLeft timeLeft_;
};

}  // namespace quantscope
