#include "widgets/settings/rule_model.h"

#include <array>
#include <utility>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr std::array<std::pair<const char*, const char*>, RuleModel::ColumnCount> kRuleHeadings{{
    {"Pattern",
     "Matches whole names. * stands for any characters, ? for one, and [0-3] for one of these."},
    {"Scheme", "What the matching tensors get."},
    {"Tensors",
     "How many tensors the pattern matches. “2 of 5” says that earlier rules take the other "
     "three."},
}};

}  // namespace

void RuleModel::setRules(std::vector<Recipe::Rule> rules, std::vector<RuleUse> uses,
                         bool editable) {
  const bool resized = rules.size() != rules_.size();
  const bool changed = rules != rules_;
  if (resized) beginResetModel();
  rules_ = std::move(rules);
  uses_ = std::move(uses);
  editable_ = editable;
  if (resized) return endResetModel();
  // New counts must not disturb a pattern that is being typed.
  if (rules_.empty()) return;
  emit dataChanged(index(0, changed ? Pattern : SchemeText), index(rowCount() - 1, Matches));
}

int RuleModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(rules_.size());
}

int RuleModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : ColumnCount;
}

QVariant RuleModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const auto row = static_cast<std::size_t>(index.row());
  if (role == Qt::TextAlignmentRole) return headerData(index.column(), Qt::Horizontal, role);
  if (index.column() == Matches) return row < uses_.size() ? useAt(row, role) : QVariant();
  const Recipe::Rule& rule = rules_[row];
  const QString text = toQString(index.column() == Pattern ? rule.match : shortName(rule.scheme));
  if (role == Qt::DisplayRole) return text;
  if (role == Qt::EditRole) return QString::fromStdString(rule.match);
  return role == Qt::ToolTipRole ? plainToolTip({text}) : QVariant();
}

QVariant RuleModel::useAt(std::size_t rule, int role) const {
  const auto matched = static_cast<std::int64_t>(uses_[rule].matched);
  const auto decided = static_cast<std::int64_t>(uses_[rule].decided);
  if (role == Qt::ForegroundRole && decided == 0) return theme().warning;
  if (role == Qt::ToolTipRole && matched == 0) {
    return plainToolTip({"On the command line, a rule that matches no tensor is an error."});
  }
  if (role != Qt::DisplayRole) return {};
  if (matched == 0) return "none";
  return (decided == matched ? "" : countText(decided) + " of ") + countText(matched);
}

QVariant RuleModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount) return {};
  const auto& [title, explanation] = kRuleHeadings[static_cast<std::size_t>(section)];
  if (role == Qt::DisplayRole) return title;
  if (role == Qt::ToolTipRole) return plainToolTip({explanation});
  if (role != Qt::TextAlignmentRole) return {};
  return static_cast<int>((section == Matches ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
}

Qt::ItemFlags RuleModel::flags(const QModelIndex& index) const {
  const Qt::ItemFlags usual = QAbstractTableModel::flags(index);
  return editable_ && index.column() == Pattern ? usual | Qt::ItemIsEditable : usual;
}

bool RuleModel::setData(const QModelIndex& index, const QVariant& value, int role) {
  if (role != Qt::EditRole || !flags(index).testFlag(Qt::ItemIsEditable)) return false;
  emit patternEdited(index.row(), value.toString().toStdString());
  return true;
}

}  // namespace quantscope
