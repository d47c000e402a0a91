#include "engine/planner/contest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

namespace quantscope {
namespace {

/// Tried in turn while each helps. The first doubles the loss of two bits, and leaves that of four.
constexpr std::array kCautions{10.0, 40.0, 160.0};

/// A cautious mixture with less than this times the loss of the best is too like it to be run.
constexpr double kDistinct = 1.02;

/// How far a prediction may be off, so that a setting with this times the loss still has a chance.
constexpr double kDoubt = 1.15;

/// A search for a divergence ends this near to it, which is about half a percent of the size,
constexpr double kNearDivergence = 0.95;
constexpr double kNearSize = 0.995;
/// or after so many runs. It aims below, so that the next run is more likely within.
constexpr int kMostSearchRuns = 6;
constexpr double kMargin = 0.02;

/// Fall-backs make many a scheme the same as another, and a mixture may be a single scheme.
bool areAlike(const Cost& one, const Cost& other) {
  return one.bytes == other.bytes && std::abs(one.loss - other.loss) <= 1e-12 * one.loss;
}

class Contest {
 public:
  Contest(const Planner& planner, const Budget& budget, const Judge& judge, Quantizer& quantizer,
          Task& task)
      : planner_(planner), budget_(budget), judge_(judge), quantizer_(quantizer), task_(task) {
    task_.expect(runsAhead_ * kRunShare);
  }

  MeasuredPlan run() {
    budget_.divergence ? findSmallest() : findBest();
    const std::size_t winner = leader();
    CheckedPlan checked = planner_.check(quantizer_, field_[winner].plan, budget_, layingOut_);
    checked.plan.fits &= isWithin(field_[winner]);
    task_.advance(runsAhead_ * kRunShare);
    return {std::move(checked), std::move(field_), winner};
  }

 private:
  static constexpr std::int64_t kRunShare = 1000;

  void findBest() {
    const auto mixtureWith = [&](double caution) {
      return planner_.planChecked(quantizer_, budget_, layingOut_, caution).plan;
    };
    tryCautions(mixtureWith);
    enterRivals(planner_.tensorBytesWithin(budget_) + (budget_.bits ? 0 : planner_.overhead()));
  }

  void findSmallest() {
    search(0, 1);
    const Cost found = field_[leader()].plan.cost;
    const double caution =
        tryCautions([&](double one) { return planner_.planFor(found.bytes, one); });
    if (caution > 0 && found.loss > 0) search(caution, field_[leader()].divergence() / found.loss);
    // A rival that wins is smaller, and so has rivals of its own.
    for (std::size_t before = field_.size(); before != leader();) {
      before = leader();
      enterRivals(field_[before].plan.cost.bytes);
    }
  }

  /// Brackets the least size. Each run tells the ratio of measured to predicted divergence, with
  /// which the planner's curve gives the next size to try.
  void search(double caution, double ratio) {
    const double limit = *budget_.divergence;
    std::int64_t tooFew = 0;
    std::int64_t enough = INT64_MAX;
    double margin = kMargin;
    for (const std::size_t before = field_.size(); field_.size() < before + kMostSearchRuns;) {
      std::int64_t bytes = planner_.tensorBytesWithin({.divergence = limit * (1 - margin) / ratio});
      if (bytes <= tooFew || bytes >= enough) {
        if (tooFew == 0 || enough == INT64_MAX) break;
        bytes = std::midpoint(tooFew, enough);
      }
      const Contestant& tried = enterMixture(planner_.planFor(bytes, caution), caution);
      if (const double predicted = planner_.planFor(bytes).cost.loss;
          predicted > 0 && tried.divergence() > 0) {
        ratio = tried.divergence() / predicted;
      }
      if (isWithin(tried)) {
        if (tried.divergence() >= kNearDivergence * limit) return;
        enough = tried.plan.cost.bytes;
      } else {
        tooFew = bytes;
      }
      margin = enough == INT64_MAX ? 2 * margin : kMargin;
      if (static_cast<double>(tooFew) >= kNearSize * static_cast<double>(enough)) break;
    }
    if (!isWithin(field_[leader()])) enterMixture(planner_.planFor(INT64_MAX), 0);
  }

  /// Gives the caution that measured best.
  double tryCautions(const std::function<Plan(double)>& mixtureWith) {
    double bestCaution = 0;
    Contestant best = enterMixture(mixtureWith(0), 0);
    for (const double caution : kCautions) {
      Plan plan = mixtureWith(caution);
      if (plan.cost.loss <= kDistinct * best.plan.cost.loss) continue;
      const Contestant& tried = enterMixture(std::move(plan), caution);
      if (tried.divergence() >= best.divergence()) break;
      best = tried;
      bestCaution = caution;
    }
    return bestCaution;
  }

  /// The best of each kind by its loss, and any other whose loss leaves it a chance.
  void enterRivals(std::int64_t tensorBytes) {
    for (const Baseline::Kind kind : {Baseline::Kind::Uniform, Baseline::Kind::Preset}) {
      bool hasOne = false;
      for (const Baseline* rival : planner_.rivalsWithin(tensorBytes, kind)) {
        const double bar = budget_.divergence.value_or(field_[leader()].divergence());
        if (hasOne && rival->cost.loss > kDoubt * std::min(bar, field_[leader()].plan.cost.loss))
          break;
        Plan plan = planner_.planOf(*rival);
        if (!budget_.divergence && !planner_.check(quantizer_, plan, budget_, layingOut_).plan.fits)
          continue;
        enter({kind, rival->name, std::move(plan)});
        hasOne = true;
      }
    }
  }

  const Contestant& enterMixture(Plan plan, double caution) {
    return enter({std::nullopt, caution > 0 ? "cautious mixture" : "mixture", std::move(plan)});
  }

  /// Runs it, unless its like has run. The reference holds until the next entry.
  const Contestant& enter(Contestant entrant) {
    const Contestant* twin = nullptr;
    for (const Contestant& known : field_) {
      if (!areAlike(known.plan.cost, entrant.plan.cost)) continue;
      if (known.kind == entrant.kind) return known;
      twin = &known;
    }
    if (twin) {
      entrant.evaluation = twin->evaluation;
    } else {
      if (runsAhead_ == 1) task_.expect(runsAhead_++ * kRunShare);
      --runsAhead_;
      Task running = task_.part(kRunShare);
      entrant.evaluation = judge_(entrant.plan.recipe, running);
      running.advance(0);
    }
    return field_.emplace_back(std::move(entrant));
  }

  bool isWithin(const Contestant& one) const {
    return one.divergence() <= budget_.divergence.value_or(INFINITY);
  }

  /// Of equals, the first.
  std::size_t leader() const {
    const auto rank = [&](const Contestant& one) {
      const bool bySize = budget_.divergence && isWithin(one);
      return std::pair(bySize ? one.plan.cost.bytes : INT64_MAX, one.divergence());
    };
    return std::ranges::min_element(field_, {}, rank) - field_.begin();
  }

  const Planner& planner_;
  const Budget& budget_;
  const Judge& judge_;
  Quantizer& quantizer_;
  Task& task_;
  Task layingOut_ = task_.part(0);
  std::int64_t runsAhead_ =
      budget_.divergence ? 7 : 5;  ///< That the task expects, and one to end on.
  std::vector<Contestant> field_;
};

}  // namespace

const Contestant* MeasuredPlan::rival(Baseline::Kind kind) const {
  const Contestant* best = nullptr;
  for (const Contestant& one : contestants) {
    if (one.kind != kind || one.divergence() < winner().divergence()) continue;
    if (!best || one.divergence() < best->divergence()) best = &one;
  }
  return best;
}

MeasuredPlan holdContest(const Planner& planner, const Budget& budget, const Judge& judge,
                         Quantizer& quantizer, Task& task) {
  return Contest(planner, budget, judge, quantizer, task).run();
}

}  // namespace quantscope
