#include "app/window/rule_editor.h"

#include <algorithm>
#include <utility>

#include "engine/analysis/fixed_results.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/targets/gguf/presets.h"
#include "widgets/common/wording.h"
#include "widgets/settings/scheme_dialog.h"

namespace quantscope {
namespace {

constexpr auto kPresetTarget = "gguf";

struct Census {
  std::vector<RuleUse> uses;
  std::string preset;
};

/// On a small model several presets are alike, so the one that it started from is tried first.
std::string presetOf(const Recipe& recipe, const PreparedModel& model) {
  if (model.preparation.target != kPresetTarget) return {};
  const auto isAlike = [&](std::string_view name) {
    Recipe written = presetRecipe(name, model);
    written.preset = recipe.preset;
    return written == recipe;
  };
  if (!recipe.preset.empty() && isAlike(recipe.preset)) return recipe.preset;
  for (const std::string_view name : presetNames()) {
    if (isAlike(name)) return std::string(name);
  }
  return {};
}

}  // namespace

RuleEditor::RuleEditor(Document& document, QWidget* window)
    : QObject(window), document_(document), window_(window), counting_(document.bridge()) {
  connect(&document, &Document::recipeChanged, this, &RuleEditor::count);
  connect(&document, &Document::preparationChanged, this, &RuleEditor::count);
  connect(&counting_, &Job::failed, &document, &Document::failed);
}

const Recipe& RuleEditor::recipe() const {
  static const Recipe kNone;
  const FixedResults* fixed = document_.fixed();
  if (!fixed) return document_.recipe();
  return fixed->recipe ? *fixed->recipe : kNone;
}

bool RuleEditor::takesPresets() const {
  const Target* target = targetNamed(kPresetTarget);
  if (!target || !document_.isEditable()) return false;
  return target->modelRefusal(document_.results().model()->opened().catalogue()).empty();
}

void RuleEditor::usePreset(const QString& name) {
  Preparation preparation = document_.wantedPreparation();
  preparation.target = kPresetTarget;
  document_.setPreparation(preparation, "preset " + name,
                           [preset = name.toStdString()](const PreparedModel& model) {
                             return presetRecipe(preset, model);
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
  askScheme(subject, rule && rule->scheme ? rule->scheme : recipe().defaultScheme,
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
        [model, counted = recipe()](Task&) {
          return Census{useOfRules(counted, *model), presetOf(counted, *model)};
        },
        [this](Census census) {
          uses_ = std::move(census.uses);
          preset_ = toQString(census.preset);
          emit changed();
        });
  }
  emit changed();
}

/// All changes within the dialog make one step, which Cancel takes back.
void RuleEditor::askScheme(const QString& subject, const OptionalScheme& current,
                           std::function<Recipe(const Recipe&, const OptionalScheme&)> edit) {
  auto* dialog = new SchemeDialog(subject, current, document_.target(), window_);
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
