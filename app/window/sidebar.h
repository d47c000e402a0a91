#pragma once

#include <QWidget>
#include <optional>
#include <string>

#include "app/window/quality_meter.h"
#include "app/window/rule_editor.h"

class QCheckBox;
class QLabel;
class QPushButton;

namespace quantscope {

class CalibrationControl;
class SchemeEditor;
class SegmentedControl;
class TargetControl;

/// The way from the open model to its export. Simple shows that as three steps, and Custom has
/// every control of the setting and the device. There is no Apply button.
class Sidebar : public QWidget {
 public:
  struct Actions {
    QList<QAction*> calibrating;  ///< The first gets a button, and the others a menu beside it.
    QAction* refine = nullptr;
    QAction* exportModel = nullptr;
    QAction* publish = nullptr;
  };

  Sidebar(Document& document, RuleEditor& rules, const QualityMeter& meter, const Actions& actions);

 private:
  /// Changes of target with no other step between them. Each starts from the recipe before the
  /// first, so that the scheme does not drift.
  struct TargetSeries {
    Recipe recipe;
    int firstStep = 0;
  };

  void layOut(const QualityMeter& meter, const Actions& actions);
  QWidget* makeSettings(const QualityMeter& meter);
  void showMode();
  void showStoredScale();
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
  SegmentedControl* mode_;
  QWidget* steps_;
  QWidget* controls_;
  QWidget* lastStep_;
  TargetControl* target_;
  SchemeEditor* scheme_;
  QCheckBox* all_;
  QPushButton* ruleCount_;
  CalibrationControl* calibration_;
  SegmentedControl* device_;
  QWidget* deviceRow_;
};

}  // namespace quantscope
