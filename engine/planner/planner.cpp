#include "engine/planner/planner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <numeric>
#include <set>
#include <stdexcept>

#include "engine/planner/overhead.h"
#include "engine/planner/sensitivity.h"
#include "engine/planner/shared_schemes.h"
#include "engine/planner/small_candidates.h"
#include "engine/recipe/rule_index.h"

namespace quantscope {
namespace {

/// A curve needs no proof that its points are optimal.
constexpr std::int64_t kFrontierEffort = Knapsack::kUsualEffort / 30;

std::vector<const Target*> targetsOf(const PreparedModel& model, const std::string& container) {
  if (const Target* own = targetNamed(model.preparation.target)) return {own};
  std::vector<const Target*> targets;
  for (const Target& target : targetTable()) {
    if (!target.arrange && (container.empty() || target.name == container)) {
      targets.push_back(&target);
    }
  }
  if (targets.empty()) throw std::invalid_argument(container + " is none of our containers");
  return targets;
}

/// `keep` comes first, so that it wins where a scheme changes nothing.
std::vector<OptionalScheme> candidatesOf(const PreparedModel& model, const Target& target,
                                         const Constraints& constraints) {
  if (target.oneScheme && !constraints.pins.empty()) return {constraints.pins.front().scheme};
  std::vector<OptionalScheme> candidates(target.oneScheme ? 0 : 1);
  const auto add = [&](const OptionalScheme& scheme) {
    if (std::ranges::find(candidates, scheme) == candidates.end()) candidates.push_back(scheme);
  };
  for (const Scheme& scheme : constraints.candidates) add(scheme);
  if (constraints.candidates.empty()) {
    const Arrangement* arrangement = arrangementOf(model);
    for (const std::string_view text : target.candidates) {
      const OptionalScheme scheme = parseChoice(text);
      if (!scheme || !arrangement || arrangement->suitsPlans(*scheme)) add(scheme);
    }
    for (const Scheme& scheme : smallCandidatesFor(model, target, constraints)) add(scheme);
  }
  return candidates;
}

/// The pins that decide a tensor. The rest of its set follows it, or a finer scheme there would
/// override the pin.
Recipe pinnedRecipe(const PreparedModel& model, const Constraints& constraints,
                    std::span<const std::vector<std::size_t>> sets) {
  const Recipe given{.rules = constraints.pins};
  const RuleIndex index(given);
  std::set<const Recipe::Rule*> used;
  std::vector<Recipe::Rule> followers;
  for (const std::vector<std::size_t>& set : sets) {
    const Recipe::Rule* leader = nullptr;
    std::vector<std::size_t> unpinned;
    for (const std::size_t tensor : set) {
      const Recipe::Rule* pin = index.ruleFor(model.tensors()[tensor].name);
      used.insert(pin);
      if (!pin) unpinned.push_back(tensor);
      if (!leader) leader = pin;
    }
    if (!leader) continue;
    for (const std::size_t tensor : unpinned) {
      followers.push_back({exactPattern(model.tensors()[tensor].name), leader->scheme});
    }
  }
  Recipe recipe{.all = constraints.all};
  for (const Recipe::Rule& pin : given.rules) {
    if (used.contains(&pin)) recipe.rules.push_back(pin);
  }
  recipe.rules.insert(recipe.rules.end(), followers.begin(), followers.end());
  return recipe;
}

bool isCheckpoint(const PreparedModel& model) {
  const Arrangement* arrangement = arrangementOf(model);
  return arrangement && arrangement->extension().empty() && !arrangement->storesDecoded();
}

bool takesPresetsOf(const PreparedModel& model, const Target& target) {
  if (!model.preparation.target.empty()) return model.preparation.target == target.name;
  return !target.presets.empty() && target.modelRefusal(model.catalogue()).empty();
}

}  // namespace

Planner::Planner(Quantizer& quantizer, ModelPointer model, Constraints constraints, Task& task,
                 Presets presets, FeedbackShares shares, Measuring measuring)
    : model_(std::move(model)),
      constraints_(std::move(constraints)),
      targets_(targetsOf(*model_, constraints_.container)),
      candidates_(candidatesOf(*model_, *targets_.front(), constraints_)),
      sets_(setsSharingAScheme(*model_, *targets_.front())),
      pinned_(pinnedRecipe(*model_, constraints_, sets_)),
      sensitivities_(sensitivitiesOf(*model_)),
      shares_(std::move(shares)),
      table_(quantizer, model_, recipesToMeasure(presets), sensitivities_, shares_, task,
             measuring),
      knapsack_(optionsOfSets()),
      open_(model_->tensors().size()),
      overhead_(mostOverhead(model_, targets_, table_, task)) {
  for (std::size_t i = 0; i < baselines_.size(); ++i) baselines_[i].cost = table_.costOf(i);
  for (std::size_t tensor = 0; tensor < open_.size(); ++tensor) {
    const CostTable::Form& first = table_.formOf(0, tensor);
    for (std::size_t candidate = 1; candidate < candidates_.size(); ++candidate) {
      if (&table_.formOf(candidate, tensor) != &first) open_[tensor] = true;
    }
    weights_ += model_->tensors()[tensor].elements();
    if (!open_[tensor]) fixedBytes_ += first.cost().bytes;
  }
  ruleWriter_ = RuleWriter(*model_, open_);
}

/// Names a baseline for each.
std::vector<Recipe> Planner::recipesToMeasure(Presets presets) {
  std::vector<Recipe> recipes;
  for (const OptionalScheme& candidate : candidates_) {
    recipes.emplace_back(pinned_).defaultScheme = candidate;
    baselines_.push_back({Baseline::Kind::Uniform, shortName(candidate), {}, recipes.back()});
  }
  for (const Target& target : targetTable()) {
    if (presets == Presets::Skip || !takesPresetsOf(*model_, target)) continue;
    for (const std::string_view name : target.rivalPresets) {
      Recipe preset = target.presetRecipe(name, *model_);
      if (isFarTooSmall(preset, target, candidates_)) continue;
      recipes.push_back(std::move(preset));
      baselines_.push_back({Baseline::Kind::Preset, std::string(name), {}, recipes.back()});
    }
  }
  return recipes;
}

std::vector<std::vector<Cost>> Planner::optionsOfSets(double caution) const {
  std::vector<std::vector<Cost>> options(sets_.size(), std::vector<Cost>(candidates_.size()));
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    for (std::size_t candidate = 0; candidate < candidates_.size(); ++candidate) {
      for (const std::size_t tensor : sets_[set]) {
        options[set][candidate] += table_.formOf(candidate, tensor).cost(caution);
      }
    }
  }
  return options;
}

std::int64_t Planner::tensorBytesWithin(const Budget& budget) const {
  if (budget.divergence) return leastBytesFor(*budget.divergence);
  if (!budget.bits) return budget.bytes - budget.cacheBytes - overhead_;
  return static_cast<std::int64_t>(*budget.bits * static_cast<double>(weights_) / 8);
}

/// A quantized checkpoint needs a quantized layer, so keeping all, the first candidate, is out.
std::int64_t Planner::mostBytes() const {
  return isCheckpoint(*model_) ? baselines_.front().cost.bytes - 1 : INT64_MAX;
}

/// Those of the most exact plan, if none has so little loss.
std::int64_t Planner::leastBytesFor(double loss) const {
  std::int64_t low = knapsack_.leastBytes();
  std::int64_t high = knapsack_.solve(mostBytes(), kFrontierEffort).cost.bytes;
  while (low < high) {
    const std::int64_t middle = std::midpoint(low, high);
    if (const Cost cost = knapsack_.solve(middle, kFrontierEffort).cost; cost.loss <= loss) {
      high = cost.bytes;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

Plan Planner::plan(const Budget& budget) const { return planFor(tensorBytesWithin(budget)); }

Plan Planner::planFor(std::int64_t tensorBytes, double caution) const {
  const std::int64_t bytes = std::min(tensorBytes, mostBytes());
  const Knapsack::Solution best = knapsack_.solve(bytes);
  const std::vector<std::size_t> picks =
      caution > 0 ? Knapsack(optionsOfSets(caution)).solve(bytes).picks : best.picks;
  const Cost cost = picks == best.picks ? best.cost : costOf(picks);
  return {.recipe = recipeFor(picks),
          .mixture = mixtureOf(picks),
          .cost = cost,
          .bound = best.bound,
          .optimal = best.optimal && picks == best.picks,
          .fits = cost.bytes <= tensorBytes};
}

Plan Planner::planOf(const Baseline& baseline) const {
  const std::vector<std::size_t> picks(sets_.size(), &baseline - baselines_.data());
  return {.recipe = baseline.kind == Baseline::Kind::Preset ? baseline.recipe : recipeFor(picks),
          .mixture = mixtureOf(picks),
          .cost = baseline.cost,
          .bound = std::min(knapsack_.solve(baseline.cost.bytes, kFrontierEffort).bound,
                            baseline.cost.loss),
          .optimal = false};
}

CheckedPlan Planner::planChecked(Quantizer& quantizer, const Budget& budget, Task& task,
                                 double caution) const {
  // The headers are smaller than their bound, so start too high and step down by the true excess.
  const bool hasHeaders = !budget.bits && !budget.divergence;
  for (std::int64_t tensorBytes = tensorBytesWithin(budget) + (hasHeaders ? overhead_ : 0);;) {
    CheckedPlan checked = check(quantizer, planFor(tensorBytes, caution), budget, task);
    if (checked.plan.fits || checked.plan.cost.bytes == knapsack_.leastBytes()) return checked;
    tensorBytes = checked.plan.cost.bytes - excessOf(checked.exported, budget);
  }
}

CheckedPlan Planner::check(Quantizer& quantizer, Plan plan, const Budget& budget,
                           Task& task) const {
  CheckedPlan checked{std::move(plan)};
  for (const Target* target : targets_) {
    ExportPlan exported = planExport(quantizer, model_, checked.plan.recipe,
                                     {.format = std::string(target->name)}, task);
    if (exported.fileBytes >= checked.exported.fileBytes) checked.exported = std::move(exported);
  }
  checked.plan.fits = excessOf(checked.exported, budget) <= 0;
  return checked;
}

std::int64_t Planner::excessOf(const ExportPlan& exported, const Budget& budget) const {
  if (budget.divergence) return 0;
  return budget.bits ? exported.totals.bytes - tensorBytesWithin(budget)
                     : exported.fileBytes + budget.cacheBytes - budget.bytes;
}

Cost Planner::costOf(std::span<const std::size_t> picks) const {
  Cost sum;
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    for (const std::size_t tensor : sets_[set]) sum += table_.formOf(picks[set], tensor).cost();
  }
  return sum;
}

bool Planner::serves(std::size_t candidate, std::size_t set, std::size_t pick) const {
  return std::ranges::all_of(sets_[set], [&](std::size_t tensor) {
    return !open_[tensor] || (&table_.formOf(candidate, tensor) == &table_.formOf(pick, tensor) &&
                              !table_.fallsBack(candidate, tensor));
  });
}

Recipe Planner::recipeFor(std::span<const std::size_t> picks) const {
  if (targets_.front()->oneScheme) return {candidates_[picks.front()]};
  std::vector<std::size_t> served(candidates_.size());
  for (std::size_t candidate = 0; candidate < candidates_.size(); ++candidate) {
    for (std::size_t set = 0; set < sets_.size(); ++set) {
      if (serves(candidate, set, picks[set])) served[candidate] += sets_[set].size();
    }
  }
  const auto usual = static_cast<std::size_t>(std::ranges::max_element(served) - served.begin());

  std::vector<RuleWriter::Wanted> wanted(open_.size());
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    const bool byDefault = serves(usual, set, picks[set]);
    for (const std::size_t tensor : sets_[set]) {
      wanted[tensor] = {table_.formOf(picks[set], tensor).asked, byDefault};
    }
  }
  Recipe recipe = pinned_;
  recipe.defaultScheme = candidates_[usual];
  std::ranges::move(ruleWriter_.rulesFor(wanted), std::back_inserter(recipe.rules));
  return recipe;
}

std::vector<Plan::Part> Planner::mixtureOf(std::span<const std::size_t> picks) const {
  std::vector<Plan::Part> parts;
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    for (const std::size_t tensor : sets_[set]) {
      const Assignment& outcome = table_.formOf(picks[set], tensor).outcome;
      const std::string scheme = shortName(outcome.scheme);
      auto part = std::ranges::find(parts, scheme, &Plan::Part::scheme);
      if (part == parts.end()) part = parts.insert(part, {scheme});
      ++part->tensors;
      part->bytes += outcome.bytes;
    }
  }
  std::ranges::stable_sort(parts, std::greater(), &Plan::Part::bytes);
  return parts;
}

std::vector<Cost> Planner::frontier(int count, Task& task) const {
  const std::int64_t least = knapsack_.leastBytes();
  std::int64_t most = least;
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    const OptionalScheme& scheme = candidates_[i];
    if (scheme && scheme->type->bits < 16) most = std::max(most, baselines_[i].cost.bytes);
  }
  std::vector<Cost> costs = {knapsack_.solve(least).cost};
  for (int i = 1; i < count && least > 0; ++i) {
    const double growth =
        std::pow(static_cast<double>(most) / static_cast<double>(least), i / (count - 1.0));
    const Cost cost =
        knapsack_.solve(std::llround(static_cast<double>(least) * growth), kFrontierEffort).cost;
    if (cost.bytes > costs.back().bytes && cost.loss < costs.back().loss) costs.push_back(cost);
    task.advance(0);
  }
  return costs;
}

const Baseline* Planner::bestUniformWithin(std::int64_t bytes) const {
  const Baseline* best = nullptr;
  for (const Baseline& baseline : baselines_) {
    if (baseline.kind != Baseline::Kind::Uniform || baseline.cost.bytes > bytes) continue;
    if (!best || baseline.cost.loss < best->cost.loss) best = &baseline;
  }
  return best;
}

std::vector<const Baseline*> Planner::rivalsWithin(std::int64_t bytes, Baseline::Kind kind) const {
  if (kind == Baseline::Kind::Preset && !constraints_.allowPresets()) return {};
  std::vector<const Baseline*> rivals;
  for (const Baseline& baseline : baselines_) {
    if (baseline.kind == kind && baseline.cost.bytes <= std::min(bytes, mostBytes()))
      rivals.push_back(&baseline);
  }
  std::ranges::stable_sort(rivals, {}, [](const Baseline* rival) { return rival->cost.loss; });
  return rivals;
}

double Planner::lossOf(std::span<const ResultPointer> results) const {
  double sum = 0;
  for (const ResultPointer& result : results) sum += lossOfTensor(*result);
  return sum;
}

/// A setting has the same loss whether it is refined yet or not.
double Planner::lossOfTensor(const TensorResult& result) const {
  const TensorResult& rounded = result.plain && expectsFeedback() ? *result.plain : result;
  const std::optional<double> share = shareOf(shares_, *model_, rounded);
  if (!share) return quantscope::lossOf(rounded, sensitivities_);
  for (const CostTable::Form& form : table_.formsOf(result.tensor)) {
    if (form.outcome.scheme == result.assignment.scheme) return form.loss;
  }
  return *share * quantscope::lossOf(rounded, sensitivities_);
}

}  // namespace quantscope
