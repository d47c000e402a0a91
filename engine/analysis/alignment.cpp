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
std::vector<bool> turnsFor(const Model& model, const Recipe& recipe) {
  const auto& policy = model.catalogue().policy;
  const bool usual = !policy || !keepsSourceAxis(policy->usualScheme(model));
  const RuleIndex rules(recipe);
  std::vector<bool> turns;
  for (const TensorInfo& tensor : model.tensors()) {
    turns.push_back(tensor.turned);
    if (!isTurnable(tensor)) continue;
    const Recipe::Rule* rule = rules.ruleFor(tensor.name);
    const Choice& scheme = rule ? rule->scheme : recipe.defaultScheme;
    // Only the planes of a kept tensor are worth a new model when a rule comes or goes.
    if (tensor.packed &&
        (!scheme || (!rule && !recipe.all && !reasonToKeepByDefault(tensor).empty()))) {
      continue;
    }
    turns.back() = scheme ? !keepsSourceAxis(*scheme) : usual;
  }
  return turns;
}

void turnCalibration(TensorInfo& tensor) {
  if (!tensor.calibration) return;
  auto calibration = std::make_shared<Calibration>(*tensor.calibration);
  const std::optional<Calibration> extents = extentsOf(tensor);
  if (extents) calibration->inputsFirst = extents->inputsFirst;
  tensor.calibration = extents ? std::move(calibration) : nullptr;
}

}  // namespace

std::shared_ptr<const Model> aligned(const std::shared_ptr<const Model>& model) {
  return alignedFor(model, Recipe());
}

std::shared_ptr<const Model> alignedFor(const std::shared_ptr<const Model>& model,
                                        const Recipe& recipe) {
  const std::shared_ptr<const Model> base = unaligned(model);
  if (model->catalogue().fixed || std::ranges::none_of(base->tensors(), isTurnable)) return model;
  const std::vector<bool> turns = turnsFor(*base, recipe);
  for (const auto& known : {model, base}) {
    if (std::ranges::equal(known->tensors(), turns, {}, &TensorInfo::turned)) return known;
  }

  Contents contents = contentsOf(base);
  for (std::size_t i = 0; i < turns.size(); ++i) {
    if (contents.tensors[i].info.turned == turns[i]) continue;
    setTurned(contents.tensors[i], turns[i]);
    turnCalibration(contents.tensors[i].info);
  }
  Catalogue heading = base->catalogue();
  heading.unaligned = base;
  if (!heading.source) heading.source = base;
  return makeModel(std::move(heading), std::move(contents));
}

std::shared_ptr<const Model> alignedFor(const std::shared_ptr<const Model>& model,
                                        const Choice& scheme) {
  return alignedFor(model, Recipe{.defaultScheme = scheme, .all = true});
}

std::shared_ptr<const Model> unaligned(const std::shared_ptr<const Model>& model) {
  return model->catalogue().unaligned ? model->catalogue().unaligned : model;
}

}  // namespace quantscope
