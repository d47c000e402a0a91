#include "widgets/budget/budget_controls.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QLineEdit>
#include <QSlider>
#include <algorithm>

#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

BudgetControls::BudgetControls()
    : size_(new QLineEdit),
      slider_(new QSlider(Qt::Horizontal)),
      keepRules_(new QCheckBox),
      smallTypes_(new QCheckBox("IQ1 to IQ3")) {
  QLabel* caption = plainLabel("Budget", "muted");
  caption->setBuddy(size_);
  size_->setObjectName("budgetSize");
  size_->setAccessibleName("Budget");
  setLayout(inRow({caption, size_, {slider_, 1}, keepRules_, smallTypes_}, 8));

  const int digit = fontMetrics().horizontalAdvance('0');
  size_->setFixedWidth(14 * digit);
  size_->setToolTip(plainToolTip({"For the export and the KV cache together, as 4 GiB or 750 MB.",
                                  "Or for the weights alone, as 4.5 bits.",
                                  "Or the most divergence to allow, as 0.05 KL."}));
  slider_->setObjectName("budgetSlider");
  slider_->setAccessibleName("Budget");
  slider_->setMinimumWidth(12 * digit);
  keepRules_->setObjectName("budgetKeepRules");
  keepRules_->setToolTip(
      plainToolTip({"Plans leave these tensors as your rules have them. Otherwise a plan replaces "
                    "the rules."}));
  offerRules(0);
  smallTypes_->setObjectName("budgetSmallTypes");
  smallTypes_->setToolTip(
      plainToolTip({"Plans may use ggml's smallest types, which gain much below 4.5 bits. On a CPU "
                    "they make measuring several times as long."}));
  smallTypes_->hide();
  setSteps(0);

  connect(slider_, &QSlider::valueChanged, this, &BudgetControls::slid);
  // Enter plans even for the size that is shown; leaving the field does so only after typing.
  connect(size_, &QLineEdit::returnPressed, this, &BudgetControls::readBudget);
  connect(size_, &QLineEdit::editingFinished, this, [this] {
    if (size_->isModified()) readBudget();
  });
  connect(keepRules_, &QCheckBox::clicked, this, &BudgetControls::keepsRulesChanged);
  connect(smallTypes_, &QCheckBox::clicked, this, [this] {
    smallTypesChosen_ = true;
    emit smallTypesChanged();
  });
}

void BudgetControls::setSteps(int count) {
  const QSignalBlocker blocker(slider_);
  slider_->setRange(0, std::max(count - 1, 0));
  slider_->setEnabled(count > 1);
  size_->setEnabled(count > 0);
}

void BudgetControls::setStep(int step) {
  const QSignalBlocker blocker(slider_);
  slider_->setValue(step);
}

void BudgetControls::showSize(std::int64_t bytes) { showText(bytesText(bytes)); }

void BudgetControls::showText(const QString& budget) {
  if (size_->hasFocus() && size_->isModified()) return;
  size_->setText(budget);
  setLook(size_, "");
}

QString BudgetControls::text() const { return size_->text(); }

void BudgetControls::offerRules(std::int64_t count) {
  keepRules_->setText(count == 1 ? "Keep my rule" : "Keep my " + countText(count, "rule"));
  keepRules_->setVisible(count > 0);
  if (count == 0) keepRules_->setChecked(true);
}

void BudgetControls::setKeepsRules(bool keeps) { keepRules_->setChecked(keeps); }

bool BudgetControls::keepsRules() const { return keepRules_->isChecked(); }

void BudgetControls::offerSmallTypes(bool offered, bool usual) {
  smallTypes_->setVisible(offered);
  if (!smallTypesChosen_) smallTypes_->setChecked(usual);
}

bool BudgetControls::usesSmallTypes() const { return smallTypes_->isChecked(); }

std::optional<bool> BudgetControls::choiceOfSmallTypes() const {
  return smallTypesChosen_ ? std::optional(usesSmallTypes()) : std::nullopt;
}

void BudgetControls::setChoiceOfSmallTypes(std::optional<bool> choice) {
  smallTypesChosen_ = choice.has_value();
  if (choice) smallTypes_->setChecked(*choice);
}

void BudgetControls::readBudget() {
  size_->setModified(false);
  try {
    const Budget budget = parseBudget(size_->text().toStdString());
    setLook(size_, "");
    emit typed(budget);
  } catch (const BudgetError& error) {
    setLook(size_, "invalid");
    emit refused(toQString(error.what()));
  }
}

}  // namespace quantscope
