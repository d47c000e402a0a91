#include "engine/planner/small_candidates.h"

#include <algorithm>

#include "engine/analysis/assignment.h"

namespace quantscope {
namespace {

/// So many bits fewer give eight times the error, which few tensors are insensitive enough for.
constexpr double kFarBelowBits = 1.5;

bool fitsAsDefault(const PreparedModel& model, const Constraints& constraints,
                   const Scheme& scheme) {
  const Recipe recipe{.defaultScheme = scheme, .rules = constraints.pins, .all = constraints.all};
  double bytes = 0;
  for (const Assignment& one : assignSchemes(model, recipe))
    bytes += static_cast<double>(one.bytes);
  const Budget& budget = *constraints.budget;
  if (!budget.bits) return bytes <= static_cast<double>(budget.bytes - budget.cacheBytes);
  double weights = 0;
  for (const TensorInfo& tensor : model.tensors())
    weights += static_cast<double>(tensor.elements());
  return 8 * bytes <= *budget.bits * weights;
}

}  // namespace

std::vector<Scheme> smallCandidatesFor(const PreparedModel& model, const Target& target,
                                       const Constraints& constraints) {
  if (!constraints.small) return {};
  std::vector<Scheme> small;
  small.reserve(target.smallCandidates.size());
  for (const std::string_view name : target.smallCandidates) small.push_back(parseScheme(name));
  if (small.empty() || !constraints.budget || constraints.budget->divergence) return small;

  // The budget's own bits would mislead where pins or fall-backs take much of it.
  std::vector<Scheme> all = small;
  for (const std::string_view name : target.candidates) all.push_back(parseScheme(name));
  double widest = 0;
  for (const Scheme& scheme : all) {
    const double bits = usualBitsPerWeight(scheme);
    if (bits > widest && fitsAsDefault(model, constraints, scheme)) widest = bits;
  }
  std::erase_if(small, [&](const Scheme& scheme) {
    return usualBitsPerWeight(scheme) < widest - kFarBelowBits;
  });
  return small;
}

bool isFarTooSmall(const Recipe& preset, const Target& target,
                   std::span<const OptionalScheme> measured) {
  const OptionalScheme& usual = preset.defaultScheme;
  return usual && std::ranges::count(target.smallCandidates, usual->type->name) > 0 &&
         std::ranges::count(measured, usual) == 0;
}

}  // namespace quantscope
