#include "engine/analysis/assignment.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "engine/analysis/assignment_policy.h"
#include "engine/analysis/fixed_results.h"
#include "engine/readers/quantized/bare_codes.h"
#include "engine/recipe/default_rule.h"
#include "engine/recipe/rule_index.h"
#include "kernels/platform/stop_point.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

/// The most weights that a scheme may need in memory at once, as one scale for a whole row does.
constexpr std::int64_t kLargestChunk = std::int64_t{1} << 26;

constexpr const char* kSchemeIsKeep = "the scheme is keep";

std::string reasonToKeepAlways(const TensorInfo& tensor) {
  if (!tensor.note.empty()) return tensor.note;
  if (tensor.type == DataType::Other) return tensor.typeName + " cannot be quantized";
  if (!isFloating(tensor.type)) return "not floating point";
  if (bytesOf(tensor.type) == 1) return "already 8-bit floating point";
  if (tensor.elements() == 0) return "empty";
  return {};
}

/// What the tensor's shape alone makes of `scheme`.
Assignment shapedAssignment(const TensorInfo& tensor, const Scheme& scheme) {
  Adapted adapted = adaptToShape(scheme, tensor.shape, tensor.hasFiltersFirst());
  const Layout layout(adapted.scheme,
                      matrixOf(adapted.scheme, tensor.shape, tensor.hasFiltersFirst()));
  if (tensor.elements() > kLargestChunk &&
      layout.chunks({0, 1}, 1).front().matrix.size() > kLargestChunk) {
    return {.reason = "too many weights would share a scale; choose a block size"};
  }
  const bool fellBack = !adapted.reason.empty();
  return {.scheme = std::move(adapted.scheme),
          .matrix = layout.matrix(),
          .bytes = layout.totalBytes(),
          .reason = std::move(adapted.reason),
          .fallbackFrom = fellBack ? scheme : OptionalScheme()};
}

/// The same. Thousands of experts have two or three shapes, and a Layout takes a microsecond.
const Assignment& recentlyShaped(const TensorInfo& tensor, const Scheme& scheme) {
  constexpr std::size_t kMostKept = 8;
  struct Shaped {
    std::vector<std::int64_t> shape;
    bool hasFiltersFirst = false;
    Scheme scheme;
    Assignment assignment;
  };
  thread_local std::vector<Shaped> recent;
  for (const Shaped& known : recent) {
    if (known.shape == tensor.shape && known.hasFiltersFirst == tensor.hasFiltersFirst() &&
        known.scheme == scheme) {
      return known.assignment;
    }
  }
  if (recent.size() == kMostKept) recent.clear();
  recent.push_back(
      {tensor.shape, tensor.hasFiltersFirst(), scheme, shapedAssignment(tensor, scheme)});
  return recent.back().assignment;
}

Assignment assign(const PreparedModel& model, const TensorInfo& tensor,
                  const OptionalScheme& wanted, std::string whyKept) {
  if (std::string reason = reasonToKeepAlways(tensor); !reason.empty()) {
    return keptAssignment(tensor, std::move(reason));
  }
  if (!wanted) return keptAssignment(tensor, std::move(whyKept));
  return model.policy ? model.policy->assign(tensor, *wanted) : assignScheme(tensor, wanted);
}

Assignment assignByRecipe(const PreparedModel& model, const TensorInfo& tensor,
                          const Recipe& recipe, const RuleIndex& rules, bool all) {
  if (const Recipe::Rule* rule = rules.ruleFor(tensor.name)) {
    return assign(model, tensor, rule->scheme,
                  rule->scheme ? "" : "matches the rule " + rule->match);
  }
  const std::string_view reason = all ? std::string_view() : reasonToKeepByDefault(tensor);
  if (!reason.empty()) return assign(model, tensor, std::nullopt, std::string(reason));
  if (model.policy && recipe.defaultScheme && recipe.preset.empty()) {
    std::string why = model.policy->whyOnlyOnRequest(tensor, *recipe.defaultScheme);
    if (!why.empty()) return assign(model, tensor, std::nullopt, std::move(why));
  }
  return assign(model, tensor, recipe.defaultScheme, recipe.defaultScheme ? "" : kSchemeIsKeep);
}

/// Gives all tensors of a set the most precise of their schemes that fits them all, and keeps
/// them if there is none.
void unify(const PreparedModel& model, std::span<const std::size_t> set,
           std::span<Assignment> assignments, const std::string& cause) {
  std::vector<std::size_t> leaders;  // The first tensor with each scheme.
  for (const std::size_t tensor : set) {
    const auto isAlike = [&](std::size_t leader) {
      return storedAlike(assignments[leader].scheme, assignments[tensor].scheme);
    };
    if (std::ranges::none_of(leaders, isAlike)) leaders.push_back(tensor);
  }
  if (leaders.size() < 2) return;
  std::ranges::stable_sort(leaders, std::greater(), [&](std::size_t tensor) {
    const OptionalScheme& scheme = assignments[tensor].scheme;
    return scheme ? usualBitsPerWeight(*scheme) : INFINITY;
  });
  const auto fitting = std::ranges::find_if(leaders, [&](std::size_t leader) {
    const OptionalScheme& scheme = assignments[leader].scheme;
    return std::ranges::all_of(set, [&](std::size_t tensor) {
      return assign(model, model.tensors()[tensor], scheme, "").scheme == scheme;
    });
  });

  const bool found = fitting != leaders.end();
  const OptionalScheme shared = found ? assignments[*fitting].scheme : OptionalScheme();
  const std::string reason = found ? cause + " " + model.tensors()[*fitting].name
                                   : "no one scheme fits the tensors that the runtime needs alike";
  for (const std::size_t tensor : set) {
    Assignment& own = assignments[tensor];
    if (storedAlike(own.scheme, shared)) continue;
    own = asFallback(assign(model, model.tensors()[tensor], shared, reason),
                     own.fallbackFrom.value_or(*own.scheme), reason);
  }
}

}  // namespace

Assignment keptAssignment(const TensorInfo& tensor, std::string reason) {
  // An export holds a quantized source in our own planes, or where there are none as its values.
  std::int64_t bytes = tensor.storedBytes;
  if (tensor.packed) bytes = Layout(tensor.packed->scheme, tensor.packed->matrix).totalBytes();
  if (tensor.dequantized) {
    bytes = tensor.readableBytes();
    reason.append("; written as ").append(toString(tensor.type));
  }
  return {.bytes = bytes, .reason = std::move(reason)};
}

Assignment assignScheme(const TensorInfo& tensor, const OptionalScheme& scheme) {
  if (std::string reason = reasonToKeepAlways(tensor); !reason.empty()) {
    return keptAssignment(tensor, std::move(reason));
  }
  if (!scheme) return keptAssignment(tensor, kSchemeIsKeep);

  Assignment assignment = recentlyShaped(tensor, *scheme);
  if (!assignment.scheme) return keptAssignment(tensor, std::move(assignment.reason));
  if (tensor.turn && !tensor.turned && keepsSourceAxis(*scheme)) {
    assignment.reason = "as in Uni-Quant, blocks run along the stored last axis, not the inputs";
  }
  return assignment;
}

Assignment asFallback(Assignment actual, const Scheme& wanted, std::string reason) {
  actual.fallbackFrom = wanted;
  actual.reason = std::move(reason);
  return actual;
}

Assignment assignInTarget(const PreparedModel& model, std::size_t tensor,
                          const OptionalScheme& scheme) {
  if (model.policy) model.policy->requireAccepted(model, {.defaultScheme = scheme});
  return assign(model, model.tensors().at(tensor), scheme, scheme ? "" : kSchemeIsKeep);
}

bool storedAlike(OptionalScheme one, OptionalScheme other) {
  if (one && other) other->set(Flag::Search, one->has(Flag::Search));
  return one == other;
}

double usualBitsPerWeight(const Scheme& scheme) {
  constexpr std::int64_t kShape[] = {4096, 4096};
  const Layout layout(scheme, matrixOf(scheme, kShape, true));
  return 8 * static_cast<double>(layout.totalBytes()) / static_cast<double>(layout.matrix().size());
}

std::vector<Assignment> assignSchemes(const PreparedModel& model, const Recipe& recipe) {
  if (const auto& fixed = model.fixed) return fixed->assignments;
  requireCountable(model.catalogue());
  const auto& policy = model.policy;
  if (policy) policy->requireAccepted(model, recipe);
  const bool all = recipe.all || (policy && policy->givesAllOneScheme(model));
  const RuleIndex rules(recipe);
  const std::vector<TensorInfo>& tensors = model.tensors();
  std::vector<Assignment> assignments(tensors.size());
  using Indices = tbb::blocked_range<std::size_t>;
  tbb::parallel_for(Indices(0, tensors.size(), 512), [&](const Indices& indices) {
    stopPoint();
    for (std::size_t i = indices.begin(); i < indices.end(); ++i) {
      assignments[i] = assignByRecipe(model, tensors[i], recipe, rules, all);
    }
  });
  for (const auto& set : model.catalogue().fusedSets)
    unify(model, set, assignments, "the runtime fuses it with");
  for (const UniformSet& set : policy ? policy->uniformSets() : std::span<const UniformSet>()) {
    std::vector<std::size_t> quantized = set.tensors;
    std::erase_if(quantized, [&](std::size_t tensor) { return !assignments[tensor].scheme; });
    unify(model, quantized, assignments, set.reason);
  }
  return assignments;
}

}  // namespace quantscope
