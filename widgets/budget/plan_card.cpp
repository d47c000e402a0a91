#include "widgets/budget/plan_card.h"

#include <QGridLayout>
#include <algorithm>

#include "engine/analysis/meters/measure.h"
#include "engine/planner/wording.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"

namespace quantscope {

PlanCard::PlanCard()
    : size_(new Readout("planSize", "Export, at most",
                        "The tensors, and the most that headers and other files can take.")),
      cache_(new Readout("planCache", "KV cache", "The keys and values of one sequence.")),
      loss_(new Readout("planLoss", "Loss", kLossExplanation)),
      comparison_(wrappingLabel("muted")),
      gap_(new Readout("planGap", "Gap to the bound",
                       "The bound is the loss if a tensor could be split between two schemes. No "
                       "mixture within the budget has less.")),
      schemes_(plainLabel()),
      counts_(plainLabel()),
      sizes_(plainLabel()),
      mixture_(new QWidget),
      hint_(wrappingLabel("muted")) {
  comparison_->setObjectName("planComparison");
  schemes_->setObjectName("planSchemes");
  auto* grid = new QGridLayout(mixture_);
  grid->setContentsMargins(0, 0, 0, 0);
  grid->setVerticalSpacing(3);
  int place = 0;
  for (const auto& [caption, lines] :
       {std::pair{"Scheme", schemes_}, {"Tensors", counts_}, {"Size", sizes_}}) {
    const Qt::Alignment side = place == 0 ? Qt::AlignLeft : Qt::AlignRight;
    lines->setAlignment(side | Qt::AlignTop);
    grid->addWidget(plainLabel(caption, "muted"), 0, place, side);
    grid->addWidget(lines, 1, place++);
  }
  grid->setRowStretch(2, 1);
  hint_->setText(
      "Move the slider or type a budget, and each tensor gets the scheme that is best for it.\n\n"
      "The plan keeps to the Target on the left. Choose one first if a runtime is to load the "
      "file.");
  hint_->setAlignment(Qt::AlignTop);

  QBoxLayout* figures = inColumn({size_, cache_, loss_, comparison_, gap_}, 8);
  figures->addStretch();
  setLayout(inColumn({{inRow({{figures, 4}, {mixture_, 5}, {hint_, 5}}, 12), 1}}, 6));
  setFixedWidth(54 * fontMetrics().horizontalAdvance('0'));
  // A long mixture must not make the window grow under the hand on the slider.
  setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Ignored);
  clear();
}

void PlanCard::addBelow(QWidget* widget) { layout()->addWidget(widget); }

void PlanCard::showCost(const Planner& planner, const Cost& cost, std::int64_t overhead,
                        std::int64_t cacheBytes) {
  const std::int64_t exported = cost.bytes + overhead;
  const double bits = 8 * static_cast<double>(cost.bytes) /
                      static_cast<double>(std::max<std::int64_t>(planner.weights(), 1));
  size_->setValue(bytesText(exported), false, QString("%1 bits").arg(bits, 0, 'f', 2));
  cache_->setValue(bytesText(cacheBytes), false, bytesText(exported + cacheBytes) + " in all");
  cache_->setVisible(cacheBytes > 0);
  loss_->setCaption(allows(*planner.model(), Measure::Divergence) ? "Predicted KL" : "Loss");
  loss_->setValue(numberText(cost.loss), false);
  comparison_->setText(toQString(compareWithUniform(planner, cost, cost.bytes)));
  comparison_->setVisible(!comparison_->text().isEmpty());
}

void PlanCard::showPlan(const Plan* plan) {
  gap_->setVisible(plan != nullptr);
  mixture_->setVisible(plan != nullptr);
  hint_->setVisible(!plan);
  if (!plan) return;
  gap_->setValue(QString("%1%").arg(100 * plan->gap(), 0, 'f', 3), false,
                 plan->optimal ? "least loss" : "");
  QStringList schemes;
  QStringList counts;
  QStringList sizes;
  for (const Plan::Part& part : plan->mixture) {
    schemes << toQString(part.scheme);
    counts << countText(part.tensors);
    sizes << bytesText(part.bytes);
  }
  schemes_->setText(schemes.join('\n'));
  counts_->setText(counts.join('\n'));
  sizes_->setText(sizes.join('\n'));
}

void PlanCard::clear() {
  for (Readout* figure : {size_, loss_}) figure->setValue("–", true);
  cache_->hide();
  comparison_->hide();
  showPlan(nullptr);
}

}  // namespace quantscope
