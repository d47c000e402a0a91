#include "app/window/size_step.h"

#include <QPushButton>
#include <algorithm>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/publish/names.h"
#include "widgets/common/cards.h"
#include "widgets/common/choice_list.h"
#include "widgets/common/controls.h"
#include "widgets/common/wording.h"
#include "widgets/quality/wording.h"

namespace quantscope {

SizeStep::SizeStep(Document& document, const QualityMeter& meter)
    : document_(document), meter_(meter), list_(new ChoiceList("sizeChoices")) {
  list_->setAccessibleName("Size");
  QPushButton* budget =
      makeButton("toBudget", "Fit a size or a device…",
                 "Find the best mixture of schemes for the room that you have", "link");
  QBoxLayout* column = inColumn({list_, budget}, 3);
  column->setAlignment(budget, Qt::AlignLeft);
  setLayout(column);

  connect(budget, &QPushButton::clicked, this, [this] { document_.showPage(Page::Budget); });
  connect(list_, &ChoiceList::chosen, this, [this](int index) {
    // Until the model is prepared, the offers are those of the target before.
    const bool holds = document_.activity() != Document::Activity::Preparing && !finding_.isBusy();
    if (!holds || index >= std::ssize(offers_)) return refresh();
    const SizeOffer offer = offers_[static_cast<std::size_t>(index)];
    document_.setRecipe(offer.recipe, "size " + toQString(offer.name), Edit::Single);
  });
  connect(&document, &Document::preparationChanged, this, &SizeStep::findOffers);
  connect(&document.results(), &ResultStore::planned, this, &SizeStep::refresh);
  connect(&meter, &QualityMeter::changed, this, &SizeStep::refresh);
  connect(&finding_, &RequestTracker::failed, this, [this] {
    offers_.clear();
    refresh();
  });
}

void SizeStep::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  findOffers();
  refresh();
}

void SizeStep::findOffers() {
  if (!isVisible() || !document_.isEditable()) return;
  const ModelPointer model = unaligned(document_.results().model());
  if (std::exchange(model_, model) == model) return;
  finding_.start(
      Queue::Files, [model](Task&) { return sizesOfferedFor(model); },
      [this](std::vector<SizeOffer> offers) {
        offers_ = std::move(offers);
        refresh();
      });
}

QString SizeStep::measuredText(const Recipe& recipe) const {
  const Quality* quality = meter_.plainQualityOf(recipe);
  if (!quality) return {};
  return (quality->figure == Figure::Kl ? "KL " : "") + quality_wording::meanText(*quality);
}

void SizeStep::refresh() {
  if (!isVisible() || !document_.isEditable() || finding_.isBusy()) return;
  QList<ChoiceList::Choice> choices;
  for (const SizeOffer& offer : offers_) {
    const QString measured = measuredText(offer.recipe);
    const QString hint = offer.isUsual                ? "usual"
                         : offers_.size() < 3         ? ""
                         : &offer == &offers_.front() ? "closest"
                         : &offer == &offers_.back()  ? "smallest"
                                                      : "";
    choices.append(
        {toQString(offer.name).replace(":search", ""), measured.isEmpty() ? hint : measured,
         bytesText(offer.bytes),
         plainToolTip({"The size of the tensors. The smaller, the further the model "
                       "strays from the original.",
                       measured.isEmpty() ? "" : "Measured without refining: " + measured})});
  }
  const Recipe& recipe = document_.recipe();
  const auto current = std::ranges::find(offers_, recipe, &SizeOffer::recipe);
  if (current == offers_.end()) {
    const ResultStore& results = document_.results();
    choices.append({"Your own", measuredText(recipe),
                    results.isPlanned() ? bytesText(results.sizes()->after) : "…",
                    plainToolTip({toQString(labelOf(*results.model(), recipe)),
                                  "Custom and Rules show and change it."})});
  }
  list_->setChoices(choices, static_cast<int>(current - offers_.begin()));
}

}  // namespace quantscope
