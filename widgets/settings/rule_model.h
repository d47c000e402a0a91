#pragma once

#include <QAbstractTableModel>
#include <vector>

#include "engine/recipe/rule_index.h"

namespace quantscope {

/// A recipe's rules as rows, with how many tensors each matches. Edits are announced, not kept.
class RuleModel : public QAbstractTableModel {
  Q_OBJECT

 public:
  enum Column { Pattern, SchemeText, Matches, ColumnCount };

  using QAbstractTableModel::QAbstractTableModel;

  /// `uses` is empty until they are counted.
  void setRules(std::vector<Recipe::Rule> rules, std::vector<RuleUse> uses, bool editable);

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
  Qt::ItemFlags flags(const QModelIndex& index) const override;
  bool setData(const QModelIndex& index, const QVariant& value, int role) override;

 signals:
  void patternEdited(int row, const std::string& pattern);

 private:
  QVariant useAt(std::size_t rule, int role) const;

  std::vector<Recipe::Rule> rules_;
  std::vector<RuleUse> uses_;
  bool editable_ = false;
};

}  // namespace quantscope
