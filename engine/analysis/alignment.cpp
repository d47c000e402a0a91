#include "engine/analysis/alignment.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/analysis/assignment_policy.h"
#include "engine/calibration/orientation.h"
#include "engine/model/turn.h"
#include "engine/recipe/default_rule.h"
#include "engine/recipe/rule_index.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

bool isTurnable(const TensorInfo& tensor) {
  return tensor.turn && isFloating(tensor.type) && bytesOf(tensor.type) > 1 &&
         tensor.note.empty() && tensor.elements() > 0;
}

/// For each tensor, whether it should be turned.
std::vector<bool> turnsFor(const PreparedModel& model, const Recipe& recipe) {
  const auto& policy = model.policy;
  const bool usual = !policy || !keepsSourceAxis(policy->usualScheme(model));
  const RuleIndex rules(recipe);
  std::vector<bool> turns;
  for (const TensorInfo& tensor : model.tensors()) {
    turns.push_back(tensor.turned);
    if (!isTurnable(tensor)) continue;
    const Recipe::Rule* rule = rules.ruleFor(tensor.name);
    const OptionalScheme& scheme = rule ? rule->scheme : recipe.defaultScheme;
    // Only the planes of a kept tensor are worth a new model when a rule comes or goes.
    if (tensor.packed &&
        (!scheme || (!rule && !recipe.all && !reasonToKeepByDefault(tensor).empty()))) {
      continue;
    }
    turns.back() = scheme ? !keepsSourceAxis(*scheme) : usual;
  }
  return turns;
}

}  // namespace

ModelPointer alignedAs(std::shared_ptr<const Model> turned, const ModelPointer& base) {
  ModelContext context = *base;
  context.unaligned = base;
  if (!context.source) context.source = base;
  for (std::size_t i = 0; i < context.calibrations.size(); ++i) {
    const TensorInfo& tensor = turned->tensors()[i];
    auto& calibration = context.calibrations[i];
    if (!calibration || tensor.turned == base->tensors()[i].turned) continue;
    const std::optional<Calibration> extents = extentsOf(tensor);
    const auto copy = extents ? std::make_shared<Calibration>(*calibration) : nullptr;
    if (copy) copy->inputsFirst = extents->inputsFirst;
    calibration = copy;
  }
  return withContext(std::move(turned), std::move(context));
}

ModelPointer alignedFor(const ModelPointer& model, const Recipe& recipe) {
  const ModelPointer base = unaligned(model);
  if (model->fixed || std::ranges::none_of(base->tensors(), isTurnable)) return model;
  const std::vector<bool> turns = turnsFor(*base, recipe);
  for (const auto& known : {model, base}) {
    if (std::ranges::equal(known->tensors(), turns, {}, &TensorInfo::turned)) return known;
  }

  Contents contents = contentsOf(base);
  for (std::size_t i = 0; i < turns.size(); ++i) setTurned(contents.tensors[i], turns[i]);
  Catalogue heading = base->catalogue();
  heading.notices.clear();  // The context has them.
  return alignedAs(makeModel(std::move(heading), std::move(contents)), base);
}

ModelPointer alignedFor(const ModelPointer& model, const OptionalScheme& scheme) {
  return alignedFor(model, Recipe{.defaultScheme = scheme, .all = true});
}

ModelPointer unaligned(const ModelPointer& model) {
  return model->unaligned ? model->unaligned : model;
}

}  // namespace quantscope
