#pragma once

#include <QWidget>
#include <string>
#include <vector>

#include "engine/analysis/recipe.h"
#include "engine/model/model.h"

class QComboBox;
class QLabel;

namespace quantscope {

struct Target;

/// Chooses the kind of export to work towards, and says which runtimes load the current recipe.
class TargetControl : public QWidget {
  Q_OBJECT

 public:
  TargetControl();

  /// For the owner to place below the controls, which its changing height would otherwise move.
  QLabel* runtimes() const { return runtimes_; }

  /// These show a state without announcing it.
  void setModel(const Model& model);
  void setSetting(const Recipe& recipe, const Target* target);

  /// Empty where the recipe is no preset, or no longer one.
  void setPreset(const QString& name);

 signals:
  /// Empty for none.
  void targetChosen(const std::string& name);
  void presetChosen(const QString& name);

 private:
  struct Row {
    const Target* target;
    QString refusal;  ///< Of the model.
  };

  void showRuntimes(const Recipe& recipe, const Target* chosen);

  std::vector<Row> rows_;  ///< They follow "Any" in the box.
  QComboBox* targets_;
  QComboBox* presets_;
  QLabel* runtimes_;
};

}  // namespace quantscope
