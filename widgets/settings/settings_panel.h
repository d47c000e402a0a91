#pragma once

#include <QScrollArea>

#include "engine/analysis/quantizer.h"

class QCheckBox;
class QLabel;

namespace quantscope {

class SchemeEditor;
class SegmentedControl;

/// The sidebar: which model is open, its recipe, and the device. There is no Apply button.
class SettingsPanel : public QScrollArea {
  Q_OBJECT

 public:
  SettingsPanel();

  /// These show a state without announcing it.
  void setModel(const Model& model);
  void setRecipe(const Recipe& recipe);
  void setDevice(DeviceChoice choice);

 signals:
  void recipeEdited(const quantscope::Recipe& recipe);
  void deviceChosen(quantscope::DeviceChoice choice);

 private:
  void announceRecipe();

  Recipe recipe_;
  QLabel* title_;
  QLabel* facts_;
  QLabel* synthetic_;
  SchemeEditor* scheme_;
  QCheckBox* all_;
  SegmentedControl* device_;
};

}  // namespace quantscope
