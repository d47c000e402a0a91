#pragma once

#include <QWidget>
#include <cstdint>
#include <optional>

#include "engine/planner/budget.h"

class QCheckBox;
class QLineEdit;
class QSlider;

namespace quantscope {

/// Where the user says how much room there is. Only the user's own changes are announced.
class BudgetControls : public QWidget {
  Q_OBJECT

 public:
  BudgetControls();

  /// With no steps, no budget can be given.
  void setSteps(int count);
  void setStep(int step);
  void showSize(std::int64_t bytes);
  void showText(const QString& budget);
  QString text() const;

  void offerRules(std::int64_t count);
  bool keepsRules() const;
  void setKeepsRules(bool keeps);

  /// `usual` holds until the user decides.
  void offerSmallTypes(bool offered, bool usual);
  bool usesSmallTypes() const;

  /// Nothing until the user decides.
  std::optional<bool> choiceOfSmallTypes() const;
  void setChoiceOfSmallTypes(std::optional<bool> choice);

 signals:
  void slid(int step);

  /// Without the cache's bytes.
  void typed(quantscope::Budget budget);
  void keepsRulesChanged();
  void smallTypesChanged();
  void refused(const QString& reason);

 private:
  void readBudget();

  QLineEdit* size_;
  QSlider* slider_;
  QCheckBox* keepRules_;
  QCheckBox* smallTypes_;
  bool smallTypesChosen_ = false;
};

}  // namespace quantscope
