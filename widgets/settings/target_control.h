#pragma once

#include <QWidget>
#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"

class QComboBox;

namespace quantscope {

struct Target;

/// Ends the name of a choice that the open model rules out.
inline constexpr auto kNotForThisModel = " · not for this model";

/// Why a target cannot hold a model, and the way round, in whole sentences. Empty if it can.
QString modelRefusalText(const Target& target, const Catalogue& model);

/// Chooses the kind of export to work towards, among those that hold the model.
class TargetControl : public QWidget {
  Q_OBJECT

 public:
  TargetControl();

  /// These show a state without announcing it.
  void setModel(const PreparedModel& model);
  void setTarget(const Target* target);

  /// Empty where the recipe is no preset, or no longer one.
  void setPreset(const QString& name);

 signals:
  /// Empty for none.
  void targetChosen(const std::string& name);
  void presetChosen(const QString& name);

 private:
  std::vector<const Target*> rows_;  ///< They follow "Any" in the box.
  const Target* presetsOf_ = nullptr;
  QComboBox* targets_;
  QComboBox* presets_;
};

}  // namespace quantscope
