#pragma once

#include <QStatusBar>

#include "app/window/document.h"

class QLabel;

namespace quantscope {

class ProgressStrip;

/// Which device computes, what has just been done, and the progress of long work.
class StatusLine : public QStatusBar {
 public:
  explicit StatusLine(Document& document);

  /// It stands until the next analysis.
  void showNotice(const QString& notice, const QString& toolTip = {});

 private:
  void showDevice();
  void showActivity();

  Document& document_;
  QLabel* device_;
  QLabel* notice_;
  ProgressStrip* progress_;
};

}  // namespace quantscope
