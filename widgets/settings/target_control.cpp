#include "widgets/settings/target_control.h"

#include <QAbstractItemView>
#include <QComboBox>
#include <QStandardItemModel>
#include <algorithm>
#include <utility>

#include "engine/targets/gguf/mixtures.h"
#include "engine/targets/target.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

QString itemTextOf(const Target& target) {
  return toQString(target.name) + " · for " + toQString(target.runtimes);
}

/// Each group under a heading that cannot be chosen.
void listMixtures(QComboBox& box) {
  for (const gguf::MixtureGroup& group : gguf::mixtureGroups()) {
    auto* heading = new QStandardItem(toQString(group.title));
    heading->setFlags(Qt::NoItemFlags);
    heading->setFont(scaledFont(0.85, true));
    heading->setSizeHint({0, 3 * box.fontMetrics().height() / 2});
    heading->setTextAlignment(Qt::AlignBottom);
    static_cast<QStandardItemModel*>(box.model())->appendRow(heading);
    for (const gguf::Mixture& mixture : group.mixtures) box.addItem(toQString(mixture.name));
  }
}

}  // namespace

QString modelRefusalText(const Target& target, const Catalogue& model) {
  const QString reason = toQString(target.modelRefusal(model));
  if (reason.isEmpty()) return {};
  // Most are worded to follow the name of the file.
  const bool lacksSubject = reason.startsWith("is ") || reason.startsWith("has ");
  return toQString(target.name) + " cannot hold this model. " + (lacksSubject ? "It " : "") +
         reason + '.';
}

TargetControl::TargetControl() : targets_(new QComboBox), presets_(new QComboBox) {
  targets_->setObjectName("target");
  targets_->setAccessibleName("Target");
  targets_->setToolTip(
      plainToolTip({"The kind of file to export. The controls then offer only what it holds, and "
                    "the table shows "
                    "the error of the bytes that are written."}));
  targets_->addItem("Any");
  presets_->setObjectName("preset");
  presets_->setAccessibleName("Preset");
  presets_->setToolTip(plainToolTip({"The runtime's own named recipes, which you can edit."}));
  presets_->setPlaceholderText("Choose a preset…");
  presets_->setMaxVisibleItems(24);
  presets_->hide();
  for (QComboBox* box : {targets_, presets_}) {
    box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  }
  setLayout(inColumn({plainLabel("Target", "muted"), targets_, presets_}, 2));

  connect(targets_, &QComboBox::activated, this, [this](int item) {
    emit targetChosen(
        std::string(item == 0 ? "" : rows_[static_cast<std::size_t>(item - 1)]->name));
  });
  connect(presets_, &QComboBox::textActivated, this, &TargetControl::presetChosen);
}

void TargetControl::setModel(const PreparedModel& model) {
  rows_.clear();
  while (targets_->count() > 1) targets_->removeItem(1);
  for (const Target& target : targetTable()) {
    if (target.runtimes.empty() || !target.modelRefusal(model.opened().catalogue()).empty())
      continue;
    rows_.push_back(&target);
    targets_->addItem(itemTextOf(target));
    targets_->setItemData(targets_->count() - 1, plainToolTip({toQString(target.summary)}),
                          Qt::ToolTipRole);
  }
  targets_->view()->setMinimumWidth(targets_->view()->sizeHintForColumn(0) + 30);
}

void TargetControl::setTarget(const Target* target) {
  const auto row = std::ranges::find(rows_, target);
  targets_->setCurrentIndex(row == rows_.end() ? 0 : static_cast<int>(row - rows_.begin()) + 1);
  presets_->setVisible(target && !target->presets.empty());
  if (!target || std::exchange(presetsOf_, target) == target) return;
  presets_->clear();
  if (target->name == "gguf") return listMixtures(*presets_);
  for (const std::string_view name : target->presets) presets_->addItem(toQString(name));
}

void TargetControl::setPreset(const QString& name) {
  presets_->setCurrentIndex(presets_->findText(name));
}

}  // namespace quantscope
