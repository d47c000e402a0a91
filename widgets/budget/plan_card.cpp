#include "widgets/budget/plan_card.h"

#include <algorithm>

#include "engine/analysis/meters/measure.h"
#include "engine/planner/wording.h"
#include "widgets/budget/text_columns.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"

namespace quantscope {

PlanCard::PlanCard()
    : size_(new FigureReadout("planSize", "Export, at most",
                              "The tensors, and the most that headers and other files can take.")),
      cache_(new FigureReadout("planCache", "KV cache", "The keys and values of one sequence.")),
      loss_(new FigureReadout("planLoss", "Loss", kLossExplanation)),
      comparison_(wrappingLabel("muted")),
      gap_(new FigureReadout("planGap", "Among mixtures of this size",
                             "How near the plan's loss is to the least that any mixture within the "
                             "budget can have. It says nothing of the model's quality.")),
      mixture_(new TextColumns(
          {{"planSchemes", "Scheme"}, {"planCounts", "Tensors"}, {"planSizes", "Size"}})),
      hint_(wrappingLabel("muted")) {
  comparison_->setObjectName("planComparison");
  hint_->setText(
      "Move the slider or type a budget, and each tensor gets the scheme that is best for it.\n\n"
      "The plan uses only what the runtime that is chosen on the left can load.");
  hint_->setAlignment(Qt::AlignTop);

  QBoxLayout* figures = inColumn({size_, cache_, loss_, comparison_, gap_}, 8);
  figures->addStretch();
  setLayout(inRow({{figures, 1}, {mixture_, 1}, {hint_, 1}}, 12));
  clear();
}

void PlanCard::showCost(const Planner& planner, const Cost& cost, std::int64_t overhead,
                        std::int64_t cacheBytes) {
  const std::int64_t exported = cost.bytes + overhead;
  const double bits = 8 * static_cast<double>(cost.bytes) /
                      static_cast<double>(std::max<std::int64_t>(planner.weights(), 1));
  size_->setValue(bytesText(exported), false, QString("%1 bits").arg(bits, 0, 'f', 2));
  cache_->setValue(bytesText(cacheBytes), false, bytesText(exported + cacheBytes) + " in all");
  cache_->setVisible(cacheBytes > 0);
  loss_->setCaption(allows(*planner.model(), Measure::Divergence) ? "Predicted KL" : "Loss");
  // The totals above the page predict it for the weights as they are now.
  loss_->setValue(numberText(cost.loss), false, planner.expectsFeedback() ? "once refined" : "");
  comparison_->setText(toQString(compareWithUniform(planner, cost, cost.bytes)));
  comparison_->setVisible(!comparison_->text().isEmpty());
}

void PlanCard::showPlan(const Plan* plan) {
  showMixture(plan ? std::span(plan->mixture) : std::span<const Plan::Part>());
  if (!plan) return;
  gap_->setValue(
      plan->optimal ? "Least loss" : QString("Within %1%").arg(100 * plan->gap(), 0, 'f', 1), false,
      plan->optimal ? "" : "of the least loss");
  gap_->show();
}

void PlanCard::showMixture(std::span<const Plan::Part> mixture) {
  QList<QStringList> rows;
  for (const Plan::Part& part : mixture) {
    rows << QStringList{toQString(part.scheme), countText(part.tensors), bytesText(part.bytes)};
  }
  gap_->hide();
  mixture_->setRows(rows);
  hint_->setVisible(rows.isEmpty());
}

void PlanCard::clear() {
  for (FigureReadout* figure : {size_, loss_}) figure->setValue("–", true);
  cache_->hide();
  comparison_->hide();
  showPlan(nullptr);
}

}  // namespace quantscope
