#include "engine/targets/target.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/analysis/assignment.h"
#include "engine/text.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

constexpr std::pair<std::string_view, std::string_view> kFurtherExtensions[] = {
    {".hdf5", "hdf5"}, {".json", "xgboost"}, {".keras", "simulated"}};

constexpr int kShortBlock = 32;

const Target* findTarget(std::string_view Target::* key, const std::string& wanted) {
  const auto found = std::ranges::find(targetTable(), wanted, key);
  return wanted.empty() || found == targetTable().end() ? nullptr : &*found;
}

/// `base` with as many of the options of `wanted` as the target lets it have.
Scheme withOptionsOf(const Target& target, Scheme base, const Scheme& wanted) {
  const auto adopt = [&](const auto& change) {
    Scheme changed = base;
    change(changed);
    changed = nearestScheme(changed);
    if (target.refusal(changed).empty()) base = changed;
  };
  if (base.type->family == wanted.type->family) {
    adopt([&](Scheme& scheme) {
      scheme.grouping = wanted.grouping;
      scheme.blockSize = wanted.blockSize;
    });
    adopt([&](Scheme& scheme) { scheme.scale = wanted.scale; });
  }
  for (const Flag flag : kFlags) {
    if (wanted.has(flag)) adopt([&](Scheme& scheme) { scheme.set(flag, true); });
  }
  // A counterpart then has the very values that were wanted.
  if (base.type->format.coding == wanted.type->format.coding && !searches(wanted)) {
    adopt([](Scheme& scheme) { scheme.set(Flag::Search, false); });
  }
  return base;
}

}  // namespace

void Arrangement::requireAccepted(const PreparedModel& model, const Recipe& recipe) const {
  quantscope::requireAccepted(*targetNamed(model.preparation.target), recipe);
}

bool Arrangement::givesAllOneScheme(const PreparedModel& model) const {
  return targetNamed(model.preparation.target)->oneScheme;
}

Scheme Arrangement::usualScheme(const PreparedModel& model) const {
  return usualSchemeOf(targetNamed(model.preparation.target));
}

std::vector<std::string> Arrangement::runtimes(const ExportInput& input) const {
  return {std::string(targetNamed(input.model->preparation.target)->runtimes)};
}

const Arrangement* arrangementOf(const PreparedModel& prepared) {
  return dynamic_cast<const Arrangement*>(prepared.policy.get());
}

const Target* targetNamed(std::string_view name) {
  return findTarget(&Target::name, lowerCased(name));
}

std::string_view presetAmong(std::span<const std::string_view> presets, std::string_view name) {
  const std::string lower = lowerCased(name);
  auto found = std::ranges::find(presets, lower, lowerCased);
  if (found == presets.end() && lower.ends_with("_k")) {
    found = std::ranges::find(presets, lower + "_m", lowerCased);
  }
  return found == presets.end() ? "" : *found;
}

const Target* targetOfPreset(std::string_view name) {
  for (const Target& target : targetTable()) {
    if (!presetAmong(target.presets, name).empty()) return &target;
  }
  return nullptr;
}

Scheme usualSchemeOf(const Target* target) {
  return parseScheme(target ? target->candidates.front() : "int4");
}

const Target* targetImpliedBy(const std::filesystem::path& path) {
  const std::string extension = lowerCased(path.extension().string());
  for (const auto& [further, target] : kFurtherExtensions) {
    if (extension == further) return targetNamed(target);
  }
  return findTarget(&Target::extension, extension);
}

std::string listTargets() {
  std::string list;
  for (const Target& target : targetTable()) {
    list.append(list.empty() ? "" : ", ").append(target.name);
    if (!target.extension.empty()) list += fmt::format(" ({})", target.extension);
  }
  return list;
}

Scheme nearestAccepted(const Target& target, const Scheme& wanted) {
  if (target.refusal(wanted).empty()) return wanted;
  const auto distance = [&](const Scheme& scheme) {
    // A longer block divides fewer rows, and the tensors that it does not fit fall back.
    const bool fitsFewer = scheme.blockSize > std::max(wanted.blockSize, kShortBlock);
    return std::tuple(std::abs(scheme.type->bits - wanted.type->bits), scheme.type != wanted.type,
                      scheme.type->format.coding != wanted.type->format.coding, fitsFewer,
                      hasOffsets(scheme) != hasOffsets(wanted),
                      std::abs(usualBitsPerWeight(scheme) - usualBitsPerWeight(wanted)));
  };
  std::vector<Scheme> schemes;
  schemes.reserve(target.candidates.size());
  for (const std::string_view text : target.candidates) {
    schemes.push_back(withOptionsOf(target, parseScheme(text), wanted));
  }
  return std::ranges::min(schemes, {}, distance);
}

void requireAccepted(const Target& target, const Recipe& recipe) {
  const auto require = [&](const OptionalScheme& scheme) {
    const std::string reason = scheme ? target.refusal(*scheme) : "";
    if (reason.empty()) return;
    throw SchemeError(fmt::format("{} cannot hold {}: {}; the nearest that it can is {}",
                                  target.name, shortName(scheme), reason,
                                  toString(nearestAccepted(target, *scheme))));
  };
  require(recipe.defaultScheme);
  for (const Recipe::Rule& rule : recipe.rules) {
    require(rule.scheme);
    if (!target.oneScheme || storedAlike(rule.scheme, recipe.defaultScheme)) continue;
    throw SchemeError(
        fmt::format("{} holds one scheme for the whole model, so {} cannot get {} "
                    "beside {}; remove that rule",
                    target.name, inQuotes(rule.match), shortName(rule.scheme),
                    shortName(recipe.defaultScheme)));
  }
}

}  // namespace quantscope
