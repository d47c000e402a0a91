#include "app/window/rule_editor.h"

#include <algorithm>
#include <utility>

#include "engine/analysis/fixed_results.h"
#include "engine/recipe/recipe_edits.h"
#include "widgets/common/wording.h"
#include "widgets/settings/scheme_dialog.h"
#include "widgets/settings/scheme_editor.h"

namespace quantscope {
namespace {

struct RuleCounts {
  std::vector<RuleUse> uses;
  std::string preset;
};

/// On a small model several presets are alike, so the one that it started from is tried first.
std::string presetOf(const Recipe& recipe, const PreparedModel& model) {
  const Target* target = targetNamed(model.preparation.target);
  if (!target || target->presets.empty()) return {};
  const auto isAlike = [&](std::string_view name) {
    Recipe written = target->presetRecipe(name, model);
    written.preset = recipe.preset;
    return written == recipe;
  };
  if (!recipe.preset.empty() && isAlike(recipe.preset)) return recipe.preset;
  for (const std::string_view name : target->presets) {
    if (isAlike(name)) return std::string(name);
  }
  return {};
}

}  // namespace

RuleEditor::RuleEditor(Document& document, QWidget* window)
    : QObject(window), document_(document), window_(window) {
  connect(&document, &Document::recipeChanged, this, &RuleEditor::count);
  connect(&document, &Document::preparationChanged, this, &RuleEditor::count);
  connect(&counting_, &RequestTracker::failed, &document, &Document::failed);
}

const Recipe& RuleEditor::recipe() const {
  static const Recipe kNone;
  const FixedResults* fixed = document_.fixed();
  if (!fixed) return document_.recipe();
  return fixed->recipe ? *fixed->recipe : kNone;
}

bool RuleEditor::takesPresets() const {
  return document_.isEditable() &&
         targetNamed("gguf")
             ->modelRefusal(document_.results().model()->opened().catalogue())
             .empty();
}

void RuleEditor::usePreset(const QString& name) {
  Preparation preparation = document_.wantedPreparation();
  preparation.target = targetOfPreset(name.toStdString())->name;
  document_.setPreparation(preparation, "preset " + name, PresetName{name.toStdString()});
}

void RuleEditor::readCodebooksFor(SchemeEditor& editor) {
  auto* reading = new RequestTracker(document_.scheduler(), &editor);
  connect(reading, &RequestTracker::failed, &editor, &SchemeEditor::failReading);
  connect(&editor, &SchemeEditor::readingWanted, reading,
          [reading, &editor](const SchemeEditor::Reader& reader) {
            reading->start(
                Queue::Files, [reader](Task&) { return reader(); },
                [&editor](const OptionalScheme& scheme) { editor.finishReading(scheme); });
          });
}

void RuleEditor::askSchemeOfTensors(const std::vector<std::size_t>& tensors) {
  if (tensors.empty() || !document_.isEditable()) return;
  const ResultStore& results = document_.results();
  const std::vector<std::size_t> weights = weightsAmong(*results.model(), recipe(), tensors);
  const std::string& name = results.info(weights.front()).name;
  const Recipe::Rule* rule = recipe().ruleFor(name);
  QString subject =
      weights.size() == 1 ? toQString(name) : countText(std::ssize(weights), "tensor");
  if (weights.size() < tensors.size()) {
    subject +=
        ", without " + countText(std::ssize(tensors) - std::ssize(weights)) + " kept by default";
  }
  OptionalScheme current = rule ? rule->scheme : recipe().defaultScheme;
  const Assignment* given = results.isPlanned() ? results.assignment(weights.front()) : nullptr;
  if (given && given->fallbackFrom && given->scheme) current = given->scheme;
  askScheme(subject, current,
            [model = results.model(), weights](const Recipe& before, const OptionalScheme& scheme) {
              return withScheme(before, *model, weights, scheme);
            });
}

void RuleEditor::releaseTensors(const std::vector<std::size_t>& tensors) {
  if (!document_.isEditable()) return;
  document_.setRecipe(withoutRulesFor(recipe(), *document_.results().model(), tensors),
                      "return to the default", Edit::Single);
}

void RuleEditor::askSchemeOfRules(const std::vector<std::size_t>& rules) {
  if (rules.empty() || !document_.isEditable()) return;
  const Recipe::Rule& first = recipe().rules[rules.front()];
  askScheme(rules.size() == 1 ? toQString(first.match) : countText(std::ssize(rules), "rule"),
            first.scheme, [rules](Recipe edited, const OptionalScheme& scheme) {
              for (const std::size_t rule : rules)
                edited.rules[rule] = {edited.rules[rule].match, scheme};
              return edited;
            });
}

void RuleEditor::addRule() {
  const auto tensor = document_.selection().tensor();
  Recipe edited = recipe();
  edited.rules.insert(
      edited.rules.begin(),
      {tensor ? patternOfRole(document_.results().info(*tensor).name) : "*", edited.defaultScheme});
  document_.setRecipe(edited, "new rule", Edit::Single);
}

void RuleEditor::setPattern(std::size_t rule, const std::string& pattern) {
  Recipe edited = recipe();
  edited.rules.at(rule) = {pattern, edited.rules.at(rule).scheme};
  document_.setRecipe(edited, "change of pattern", Edit::Single);
}

void RuleEditor::moveRules(const std::vector<std::size_t>& rules, bool up) {
  Recipe edited = recipe();
  if (rules.empty() || (up ? rules.front() == 0 : rules.back() + 1 == edited.rules.size())) return;
  for (std::size_t at = 0; at < rules.size(); ++at) {
    const std::size_t rule = rules[up ? at : rules.size() - 1 - at];
    std::swap(edited.rules[rule], edited.rules[up ? rule - 1 : rule + 1]);
  }
  document_.setRecipe(edited, "move of rules");
}

void RuleEditor::removeRules(const std::vector<std::size_t>& rules) {
  Recipe edited = recipe();
  edited.rules.clear();
  for (std::size_t rule = 0; rule < recipe().rules.size(); ++rule) {
    if (!std::ranges::binary_search(rules, rule)) edited.rules.push_back(recipe().rules[rule]);
  }
  document_.setRecipe(edited, "removal of " + countText(std::ssize(rules), "rule"), Edit::Single);
}

void RuleEditor::removeIdleRules() {
  std::vector<std::size_t> idle;
  for (std::size_t rule = 0; rule < uses_.size(); ++rule) {
    if (uses_[rule].decided == 0) idle.push_back(rule);
  }
  removeRules(idle);
}

void RuleEditor::count() {
  uses_.clear();
  if (const auto& model = document_.results().model()) {
    counting_.start(
        Queue::Files,
        [model, counted = recipe()](Task&) {
          return RuleCounts{useOfRules(counted, *model), presetOf(counted, *model)};
        },
        [this](RuleCounts counts) {
          uses_ = std::move(counts.uses);
          preset_ = toQString(counts.preset);
          emit changed();
        });
  }
  emit changed();
}

/// All changes within the dialog make one step, which Cancel takes back.
void RuleEditor::askScheme(const QString& subject, const OptionalScheme& current,
                           std::function<Recipe(const Recipe&, const OptionalScheme&)> edit) {
  auto* dialog = new SchemeDialog(subject, current, document_.target(), window_);
  readCodebooksFor(*dialog->findChild<SchemeEditor*>());
  const auto apply = [this, before = recipe(),
                      what = "scheme of " + subject](const Recipe& edited) {
    document_.setRecipe(edited, what, recipe() == before ? Edit::Single : Edit::Continued);
  };
  connect(dialog, &SchemeDialog::chosen, this,
          [apply, before = recipe(), edit = std::move(edit)](const OptionalScheme& scheme) {
            apply(edit(before, scheme));
          });
  connect(dialog, &QDialog::rejected, this, [apply, before = recipe()] { apply(before); });
  connect(dialog, &QDialog::finished, dialog,
          [this, dialog] { disconnect(dialog, &SchemeDialog::chosen, this, nullptr); });
  // A model or preset that was still on its way has other tensors and rules.
  connect(&document_, &Document::preparationChanged, dialog, [this, dialog] {
    dialog->disconnect(this);
    dialog->close();
  });
  dialog->open();
}

}  // namespace quantscope
