#include "app/window/export_card.h"

#include "app/window/export_wording.h"
#include "engine/export/wording.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/readout.h"
#include "widgets/common/wording.h"
#include "widgets/share/deviation_table.h"

namespace quantscope {

ExportCard::ExportCard()
    : size_(
          new FigureReadout("fileSize", "Size on disk", "The exact size, headers included.", 1.7)),
      runtimes_(plainLabel({}, "heading")),
      facts_(wrappingLabel("muted")),
      deviationsLabel_(plainLabel({}, "heading")),
      deviations_(new DeviationTable) {
  runtimes_->setObjectName("exportRuntimes");
  facts_->setObjectName("exportFacts");
  QBoxLayout* column = inColumn({size_, runtimes_, facts_, deviationsLabel_, {deviations_, 1}});
  column->insertSpacing(3, 6);
  setLayout(inColumn({cardOf(column)}));
}

void ExportCard::showPlan(const ExportPlan& plan, const Recipe& recipe) {
  size_->setValue(bytesText(plan.fileBytes), false, countText(plan.fileBytes, "byte"));
  runtimes_->setText(toQString(describeRuntimes(plan)));
  facts_->setText(export_wording::factsText(plan, recipe));
  deviationsLabel_->setText(export_wording::deviationsText(plan));
  deviations_->showPlan(plan);
}

void ExportCard::clear() {
  size_->setValue("–", true);
  for (QLabel* label : {runtimes_, facts_, deviationsLabel_}) label->clear();
  deviations_->clear();
}

}  // namespace quantscope
