#pragma once

#include <QScrollArea>

#include "app/window/rule_editor.h"

class QCheckBox;
class QLabel;
class QPushButton;

namespace quantscope {

class CalibrationControl;
class SchemeEditor;
class SegmentedControl;
class TargetControl;

/// Which model is open, its setting, and the device. There is no Apply button.
class Sidebar : public QScrollArea {
 public:
  Sidebar(Document& document, RuleEditor& rules);

 private:
  void layOut();
  void connectControls();
  void showModel();
  void showPreparation();
  void showRecipe();
  void showRules();

  Document& document_;
  RuleEditor& rules_;
  QLabel* title_;
  QLabel* facts_;
  QLabel* synthetic_;
  QLabel* fixed_;
  QWidget* editable_;
  TargetControl* target_;
  SchemeEditor* scheme_;
  QCheckBox* all_;
  QPushButton* ruleCount_;
  CalibrationControl* calibration_;
  SegmentedControl* device_;
};

}  // namespace quantscope
