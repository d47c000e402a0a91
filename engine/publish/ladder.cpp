#include "engine/publish/ladder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "engine/analysis/assignment.h"
#include "engine/export/offers.h"
#include "engine/publish/names.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// In the unit that it was most likely given in, which is the one that takes the fewest digits.
std::string sizeLabel(std::int64_t bytes) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"TB", 1e12}, {"TiB", 0x1p40}, {"GB", 1e9}, {"GiB", 0x1p30},
      {"MB", 1e6},  {"MiB", 0x1p20}, {"kB", 1e3}, {"KiB", 0x1p10}};
  for (const auto& [unit, size] : kUnits) {
    const double count = static_cast<double>(bytes) / size;
    std::string text = fmt::format("{:.5g}{}", count, unit);
    if (count >= 1 && parseSize(text) == bytes) return text;
  }
  return fmt::format("{}B", bytes);
}

}  // namespace

Rung parseRung(std::string_view text, const Target& target) {
  text = trimmed(text);
  if (const std::string preset(presetAmong(target.presets, text)); !preset.empty()) {
    return {preset, preset};
  }
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text.front())) == 0) {
    return rungOf(parseBudget(text));
  }
  Recipe recipe;
  try {
    recipe.defaultScheme = parseScheme(text);
  } catch (const SchemeError& error) {
    if (target.presets.empty()) {
      throw SchemeError(
          fmt::format("{} has no presets, so give schemes: {}", target.name, error.what()));
    }
    throw SchemeError(fmt::format("{} is neither a preset nor a scheme; the presets are {}",
                                  inQuotes(text), fmt::join(target.presets, ", ")));
  }
  requireAccepted(target, recipe);
  return {.label = asFileName(shortName(recipe.defaultScheme)), .recipe = std::move(recipe)};
}

Rung rungOf(const Budget& budget) {
  const std::string limit = budget.divergence ? fmt::format("KL{}", *budget.divergence)
                            : budget.bits     ? fmt::format("{}bpw", *budget.bits)
                                              : sizeLabel(budget.bytes);
  return {.label = "MIX-" + limit, .budget = budget};
}

std::vector<std::string> suggestedLadder(const Target& target) {
  if (target.name == "gguf") return {"Q4_K_M", "Q5_K_M", "Q8_0"};
  if (target.name == "compressed-tensors") return {"W4A16", "W8A16"};
  std::vector<std::string> ladder;
  for (const int bits : {4, 6, 8}) {
    const auto found = std::ranges::find(target.candidates, bits, [](std::string_view text) {
      return parseScheme(text).type->bits;
    });
    if (found != target.candidates.end()) ladder.emplace_back(*found);
  }
  return ladder;
}

const Target& formatToPublish(const ModelPointer& model, Task& task) {
  const Target& gguf = *targetNamed("gguf");
  if (gguf.modelRefusal(model->opened().catalogue()).empty()) return gguf;
  const std::vector<TargetOffer> offers = targetsOfferedFor(model, task);
  const bool savesSpace = !offers.empty() && offers.front().target->name != "simulated";
  return savesSpace ? *offers.front().target : *targetNamed("safetensors");
}

std::int64_t leastPlannedBytes(const PreparedModel& model, const Target& target) {
  std::vector<std::int64_t> least(model.tensors().size(), INT64_MAX);
  for (const auto* candidates : {&target.candidates, &target.smallCandidates}) {
    for (const std::string_view scheme : *candidates) {
      const std::vector<Assignment> all = assignSchemes(model, {parseScheme(scheme)});
      for (std::size_t i = 0; i < all.size(); ++i) least[i] = std::min(least[i], all[i].bytes);
    }
  }
  return std::reduce(least.begin(), least.end());
}

}  // namespace quantscope
