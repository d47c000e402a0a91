#pragma once

#include <QStatusBar>

#include "app/window/document.h"

class QLabel;

namespace quantscope {

class CalibrationActions;
class ProgressStrip;
class RefineActions;

/// Which device computes, what has just been done, and the progress of long work.
class StatusLine : public QStatusBar {
 public:
  StatusLine(Document& document, CalibrationActions& calibration, RefineActions& refinement);

  /// It stands until the next analysis.
  void showNotice(const QString& notice, const QString& toolTip = {});

 private:
  void watch(CalibrationActions& calibration);
  void watch(RefineActions& refinement);
  void showDevice();
  void showActivity();

  Document& document_;
  QLabel* device_;
  QLabel* notice_;
  ProgressStrip* progress_;
};

}  // namespace quantscope
