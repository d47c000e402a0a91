#include "app/window/target_step.h"

#include <QMenu>
#include <QPushButton>
#include <algorithm>
#include <utility>

#include "engine/recipe/recipe_edits.h"
#include "widgets/common/cards.h"
#include "widgets/common/choice_list.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr std::size_t kMostListedTargets = 4;

ChoiceList::Choice choiceOfTarget(const TargetOffer& offer) {
  const QString name = toQString(offer.target->name);
  const bool isLoaded = !offer.runtimes.empty();
  return {isLoaded ? toQString(offer.runtime()) : name,
          isLoaded ? name : "",
          {},
          plainToolTip({name + ": " + toQString(offer.target->summary) + '.',
                        isLoaded ? "It loads in " + toQString(offer.runtimes) + '.'
                                 : "No runtime is known to load this model from it."})};
}

}  // namespace

TargetStep::TargetStep(Document& document)
    : document_(document),
      list_(new ChoiceList("runtimeChoices")),
      remark_(wrappingLabel("muted")),
      others_(makeButton("otherTargets", "Others", "Other formats that hold this model, or none",
                         "link")) {
  list_->setAccessibleName("Where it will run");
  others_->setMenu(new QMenu(others_));
  QBoxLayout* column = inColumn({remark_, list_, others_}, 3);
  column->setAlignment(others_, Qt::AlignLeft);
  setLayout(column);

  connect(list_, &ChoiceList::chosen, this,
          [this](int index) { choose(listed_[static_cast<std::size_t>(index)]); });
  connect(&document, &Document::opened, this, [this] {
    finding_.drop();
    offers_.reset();
    findOffers();
  });
  connect(&document, &Document::preparationChanged, this, &TargetStep::refresh);
  connect(&finding_, &RequestTracker::failed, this, [this] {
    offers_.emplace();
    refresh();
  });
  refresh();
}

void TargetStep::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  findOffers();
}

void TargetStep::findOffers() {
  if (!isVisible() || !document_.isEditable() || finding_.isStarted()) return;
  finding_.start(
      Queue::Views,
      [model = document_.results().model()](Task& task) { return targetsOfferedFor(model, task); },
      [this](std::vector<TargetOffer> offers) {
        offers_ = std::move(offers);
        refresh();
      });
}

void TargetStep::refresh() {
  const Target* current = targetNamed(document_.wantedPreparation().target);
  std::vector<TargetOffer> offers = offers_.value_or(std::vector<TargetOffer>());
  if (current && offers_ && std::ranges::count(offers, current, &TargetOffer::target) == 0) {
    offers.push_back({current, {}});
  }

  QMenu& menu = *others_->menu();
  for (QAction* old : menu.actions()) {
    menu.removeAction(old);
    old->deleteLater();  // It may be the one that was just chosen.
  }
  listed_.clear();
  QList<ChoiceList::Choice> choices;
  for (const TargetOffer& offer : offers) {
    // A simulated export saves no space, so it is no first choice.
    const bool isLastResort = offer.target->name == "simulated" && !listed_.empty();
    if ((listed_.size() < kMostListedTargets && !isLastResort) || offer.target == current) {
      listed_.push_back(offer.target);
      choices << choiceOfTarget(offer);
      continue;
    }
    menu.addAction(toQString(offer.runtimes) + " · " + toQString(offer.target->name), this,
                   [this, target = offer.target] { choose(target); });
  }
  menu.addSeparator();
  menu.addAction("Nowhere: only study the weights", this, [this] { choose(nullptr); })
      ->setEnabled(current != nullptr);

  list_->setChoices(choices,
                    static_cast<int>(std::ranges::find(listed_, current) - listed_.begin()));
  remark_->setText(offers_ ? "No runtime is known to load this model, so Export writes "
                             "Quantscope's own file."
                           : "…");
  remark_->setVisible(choices.isEmpty());
  others_->setVisible(current || offers.size() > listed_.size());
}

/// The user's own rules stay, with the nearest schemes that the target has.
void TargetStep::choose(const Target* target) {
  Preparation preparation = document_.wantedPreparation();
  preparation.target = target ? target->name : "";
  std::optional<RecipeSource> source;
  if (withoutPreset(document_.recipe()).rules.empty()) {
    const std::string size = usualSizeOf(target);
    source = target && !target->presets.empty() ? RecipeSource(PresetName{size})
                                                : RecipeSource(Recipe{parseScheme(size)});
  }
  document_.setPreparation(preparation, "choice of runtime", source);
}

}  // namespace quantscope
