#pragma once

#include <QWidget>
#include <cstdint>

#include "engine/kv/cache_size.h"
#include "engine/planner/budget.h"

class QCheckBox;
class QComboBox;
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

  /// `explanation` says what the cache holds, or why its size is not known.
  void offerCache(bool known, const QString& explanation);
  void offerRules(std::int64_t count);

  /// Zero where no cache is to be counted.
  std::int64_t context() const { return context_; }
  const KvType& kvType() const;
  bool keepsRules() const;

  /// `usual` holds until the user decides.
  void offerSmallTypes(bool offered, bool usual);
  bool usesSmallTypes() const;

 signals:
  void slid(int step);

  /// Without the cache's bytes.
  void typed(quantscope::Budget budget);
  void cacheChanged();
  void keepsRulesChanged();
  void smallTypesChanged();
  void refused(const QString& reason);

 private:
  void readBudget();
  void readContext();

  QLineEdit* size_;
  QSlider* slider_;
  QLineEdit* contextField_;
  QComboBox* kvType_;
  QCheckBox* keepRules_;
  QCheckBox* smallTypes_;
  bool smallTypesChosen_ = false;
  std::int64_t context_ = 0;
};

}  // namespace quantscope
