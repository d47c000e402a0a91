#include "engine/planner/knapsack.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <tuple>

namespace quantscope {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool comesBefore(const Cost& a, const Cost& b) {
  return std::tie(a.bytes, a.loss) < std::tie(b.bytes, b.loss);
}

/// Of items in the order of comesBefore, drops those that lose no less than an earlier one.
template <class Item>
void keepUndominated(std::vector<Item>& items) {
  std::size_t kept = 0;
  for (const Item& item : items) {
    if (kept == 0 || item.cost.loss < items[kept - 1].cost.loss) items[kept++] = item;
  }
  items.resize(kept);
}

Cost difference(const Cost& to, const Cost& from) {
  return {to.bytes - from.bytes, to.loss - from.loss};
}

double rateOf(const Cost& change) { return -change.loss / static_cast<double>(change.bytes); }

}  // namespace

/// Dynamic programming over an expanding core of changes to the linear relaxation's solution, the
/// `base`. A partial solution is bounded by Δloss + price · (Δbytes − room), where `price` is the
/// relaxation's Lagrange multiplier. Groups whose rates are nearest to it come first, so that the
/// rest bound ever more tightly and few are ever looked at.
class Knapsack::Search {
 public:
  /// `room` is what the base leaves of the budget. `known` is the change of loss to beat.
  Search(const Knapsack& problem, std::span<const std::size_t> base, double price,
         std::int64_t room, double known)
      : groups_(problem.groups_), base_(base), price_(price), room_(room), best_(known) {}

  /// Replaces `picks` if it finds better ones. Returns whether none can be better still.
  bool run(std::int64_t effort, std::vector<std::size_t>& picks) {
    const std::vector<Stage> stages = plan();
    std::size_t next = 0;
    for (; next + 1 < stages.size() && !states_.empty(); ++next) {
      if (!expand(stages[next].group, stages[next + 1], effort)) break;
    }
    if (bestChange_ != kNone) std::ranges::copy(base_, picks.begin());
    for (std::size_t i = bestChange_; i != kNone; i = changes_[i].before) {
      picks[changes_[i].group] = changes_[i].option;
    }
    return states_.empty() || next + 1 == stages.size();
  }

 private:
  static constexpr std::size_t kNone = SIZE_MAX;

  struct Stage {
    std::size_t group = kNone;
    double growing = 0;            ///< The best rate at which this or a later group grows.
    double shrinking = kInfinity;  ///< The least at which one shrinks.
  };

  struct Change {
    std::size_t before = kNone;
    std::size_t group = 0;
    std::size_t option = 0;
  };

  struct State {
    Cost cost;  ///< Less that of the base.
    std::size_t lastChange = kNone;
    std::size_t option = kNone;  ///< A change to the current group that is yet to be recorded.
  };

  Cost changeTo(std::size_t group, std::size_t option) const {
    return difference(groups_[group][option].cost, groups_[group][base_[group]].cost);
  }

  /// At the price, every change is a loss. This one must leave a chance to beat the best.
  bool mayHelp(const Cost& change) const {
    return change.loss + price_ * static_cast<double>(change.bytes - room_) < best_;
  }

  /// Ends with a stage of no group.
  std::vector<Stage> plan() const {
    std::vector<Stage> stages;
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      Stage stage;
      for (std::size_t option = 0; option < groups_[group].size(); ++option) {
        const Cost change = changeTo(group, option);
        if (option == base_[group] || !mayHelp(change)) continue;
        stage.group = group;
        if (change.bytes > 0) stage.growing = std::max(stage.growing, rateOf(change));
        if (change.bytes < 0) stage.shrinking = std::min(stage.shrinking, rateOf(change));
      }
      if (stage.group != kNone) stages.push_back(stage);
    }
    std::ranges::stable_sort(stages, {}, [&](const Stage& stage) {
      return std::min(price_ - stage.growing, stage.shrinking - price_);
    });
    stages.emplace_back();
    for (std::size_t i = stages.size() - 1; i-- > 0;) {
      stages[i].growing = std::max(stages[i].growing, stages[i + 1].growing);
      stages[i].shrinking = std::min(stages[i].shrinking, stages[i + 1].shrinking);
    }
    return stages;
  }

  static double boundOf(const Cost& cost, std::int64_t room, const Stage& rest) {
    const auto left = static_cast<double>(room - cost.bytes);
    return cost.loss - left * (left >= 0 ? rest.growing : rest.shrinking);
  }

  /// Lets each state take each option of a group. Returns false if the effort does not suffice.
  bool expand(std::size_t group, const Stage& rest, std::int64_t& effort) {
    next_.clear();
    for (std::size_t option = 0; option < groups_[group].size(); ++option) {
      const Cost change = changeTo(group, option);
      const bool stays = option == base_[group];
      if (!stays && !mayHelp(change)) continue;
      effort -= std::ssize(states_) + std::ssize(next_);
      if (effort < 0) return false;
      shifted_.clear();
      for (State state : states_) {
        state.cost += change;
        state.option = stays ? kNone : option;
        if (boundOf(state.cost, room_, rest) < best_) shifted_.push_back(state);
      }
      merged_.resize(next_.size() + shifted_.size());
      std::ranges::merge(next_, shifted_, merged_.begin(), comesBefore, &State::cost, &State::cost);
      keepUndominated(merged_);
      next_.swap(merged_);
    }
    states_.swap(next_);
    for (State& state : states_) record(group, state);
    return true;
  }

  void record(std::size_t group, State& state) {
    if (state.option == kNone) return;
    changes_.push_back({state.lastChange, group, state.option});
    state.lastChange = changes_.size() - 1;
    if (state.cost.bytes > room_ || state.cost.loss >= best_) return;
    best_ = state.cost.loss;
    bestChange_ = state.lastChange;
  }

  const std::vector<std::vector<Option>>& groups_;
  std::span<const std::size_t> base_;
  double price_;
  std::int64_t room_;
  double best_;
  std::size_t bestChange_ = kNone;
  std::vector<Change> changes_;
  std::vector<State> states_ = std::vector<State>(1);  ///< Sizes rise and losses fall.
  std::vector<State> next_;
  std::vector<State> shifted_;
  std::vector<State> merged_;
};

Knapsack::Knapsack(std::span<const std::vector<Cost>> groups) {
  groups_.reserve(groups.size());
  for (const std::vector<Cost>& costs : groups) {
    std::vector<Option>& options = groups_.emplace_back();
    for (const Cost& cost : costs) options.push_back({cost, options.size()});
    std::ranges::stable_sort(options, comesBefore, &Option::cost);
    keepUndominated(options);
    leastBytes_ += options.front().cost.bytes;
    addSteps(groups_.size() - 1);
  }
  std::ranges::stable_sort(steps_, std::greater(), &Step::rate);
}

void Knapsack::addSteps(std::size_t group) {
  const std::vector<Option>& options = groups_[group];
  const auto stepBetween = [&](std::size_t from, std::size_t to) {
    const Cost change = difference(options[to].cost, options[from].cost);
    return Step{group, from, to, change.bytes, rateOf(change)};
  };
  const std::size_t first = steps_.size();
  for (std::size_t to = 1; to < options.size(); ++to) {
    Step step = stepBetween(to - 1, to);
    while (steps_.size() > first && steps_.back().rate < step.rate) {
      step = stepBetween(steps_.back().from, to);
      steps_.pop_back();
    }
    steps_.push_back(step);
  }
}

Cost Knapsack::costOf(std::span<const std::size_t> picks) const {
  Cost sum;
  for (std::size_t group = 0; group < picks.size(); ++group) {
    sum += groups_[group][picks[group]].cost;
  }
  return sum;
}

Knapsack::Solution Knapsack::solve(std::int64_t budget, std::int64_t effort) const {
  const std::int64_t spare = std::max(budget, leastBytes_) - leastBytes_;
  std::vector<std::size_t> base(groups_.size());
  std::int64_t room = spare;
  auto split = steps_.begin();
  for (; split != steps_.end() && split->bytes <= room; ++split) {
    base[split->group] = split->to;
    room -= split->bytes;
  }
  const double baseLoss = costOf(base).loss;
  Solution solution{.picks = base, .bound = baseLoss};

  if (split != steps_.end()) {
    solution.bound -= split->rate * static_cast<double>(room);
    // The later steps that still fit give the search something to beat.
    std::int64_t left = room;
    for (const Step& step : std::span(split, steps_.end())) {
      if (solution.picks[step.group] != step.from || step.bytes > left) continue;
      solution.picks[step.group] = step.to;
      left -= step.bytes;
    }
    Search search(*this, base, split->rate, room, costOf(solution.picks).loss - baseLoss);
    solution.optimal = search.run(effort, solution.picks);
  }

  solution.cost = costOf(solution.picks);
  solution.bound = std::min(solution.bound, solution.cost.loss);  // Whatever the rounding.
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    solution.picks[group] = groups_[group][solution.picks[group]].given;
  }
  return solution;
}

}  // namespace quantscope
