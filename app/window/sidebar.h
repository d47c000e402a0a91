#pragma once

#include <QScrollArea>
#include <optional>
#include <string>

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
  /// The first of `calibrating` gets a button, and the others a menu beside it.
  Sidebar(Document& document, RuleEditor& rules, const QList<QAction*>& calibrating,
          QAction& refine);

 private:
  /// Changes of target with no other step between them. Each starts from the recipe before the
  /// first, so that the scheme does not drift.
  struct TargetSeries {
    Recipe recipe;
    int firstStep = 0;
  };

  void layOut();
  void connectControls();
  void chooseTarget(const std::string& name);
  void showModel();
  void showPreparation();
  void showRecipe();
  void showCalibrationsEffect();
  void showRules();

  Document& document_;
  RuleEditor& rules_;
  std::optional<TargetSeries> series_;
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
