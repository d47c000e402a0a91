#pragma once

#include "kernels/families/lattice/search.h"
#include "kernels/feedback/diagonal_blocks.h"
#include "kernels/feedback_solver.h"

// Error feedback for the lattice types, on the host or on the GPU. H is factored by blocks of one
// span, so that a span has one target and one small matrix that says what missing it costs. That
// matrix is factored once more by groups. Each of several sub-scales then gets a sweep of its own
// through the span's groups, and the one of least loss is stored. Only d stays as it was.

namespace quantscope {

constexpr int kLatticeBatch = 128;  ///< The columns whose errors one product passes on.
constexpr int kSpanCandidates = 8;

/// The L and D of each span's matrix, by groups.
struct SpanFactors {
  std::vector<float> shares;  ///< [size][span]
  std::vector<float> costs;   ///< [size][kLatticeGroup]
};

SpanFactors spanFactorsOf(DiagonalBlocks spans);

/// Whole rows on their way through one sweep or descent. Columns count in the solver's order.
struct LatticePass {
  std::byte* records = nullptr;  ///< From the first row's on.
  Weights weights;
  int size = 0;
  const std::uint32_t* columns = nullptr;
  const float* diagonal = nullptr;
  const float* shares = nullptr;  ///< [size][size], between spans.
  const float* spanShares = nullptr;
  const float* groupCosts = nullptr;
  bool descends = false;
  float* feedback = nullptr;  ///< [rows][size]
  float* changes = nullptr;   ///< [rows][kLatticeBatch]
};

/// The value of a weight, which is counted from the first of `records`. It also gives its grid row.
QS_INLINE float storedLatticeValue(const LatticeType& type, const std::uint16_t* grid,
                                   const std::byte* records, std::uint32_t weight, int& row) {
  const std::byte* record = records + std::size_t{weight / kLatticeBlock} * type.recordBytes;
  const auto group = static_cast<int>(weight % kLatticeBlock / kLatticeGroup);
  const GroupCode code = storedGroup(type, record, group);
  float values[kLatticeGroup];
  decodeGroup(type, grid, code, storedSpanScale(type, record, group), values);
  row = code.rows[weight % kLatticeGroup / type.rowLength];
  return values[weight % kLatticeGroup];
}

/// w − ŵ of the span that starts at entry `first` of the pass's rows.
QS_INLINE void takeSpanErrors(const LatticeType& type, const std::uint16_t* grid,
                              const LatticePass& pass, std::int64_t first, float* errors) {
  const std::int64_t place = first - first % pass.size + pass.columns[first % pass.size];
  decodeSpan(type, grid, pass.records + place / kLatticeBlock * type.recordBytes,
             static_cast<int>(place % kLatticeBlock / type.span), errors);
  for (int j = 0; j < type.span; ++j)
    errors[j] = weightAt(pass.weights.data, pass.weights.type, place + j) - errors[j];
}

/// One span of one row.
template <LatticeKind kKind>
class SpanProblem {
 public:
  static constexpr int kSpan = latticeTypeOf(kKind).span;

  struct Rounding {
    float loss = INFINITY;
    SpanCode code = {};
    float values[kSpan] = {};
  };

  QS_INLINE SpanProblem(const LatticePass& pass, int first, const float* targets, float d)
      : shares_(pass.spanShares + std::int64_t{first} * kSpan),
        costs_(pass.groupCosts + std::int64_t{first} * kLatticeGroup),
        targets_(targets),
        d_(d) {
    constexpr LatticeType type = latticeTypeOf(kKind);
    GroupGoal goals[kSpan / kLatticeGroup];
    for (int at = 0; at < kSpan; at += kLatticeGroup)
      goals[at / kLatticeGroup] = goalAt(at, targets + at);
    SubScaleRanking<kKind> ranking(goals, d);
    for (int& subScale : subScales_) subScale = ranking.take();
    static_assert(kSpanCandidates <= type.topSubScale() + 1);
  }

  /// Where the whole span has one shift, each sub-scale is two candidates.
  template <typename Scanner>
  QS_INLINE Rounding round(const Scanner& scanner, int candidate) const {
    constexpr LatticeType type = latticeTypeOf(kKind);
    constexpr int kSpanShifts = type.shiftSpan == kSpan ? 2 : 1;
    constexpr int kGroupShifts = type.shiftSpan == kLatticeGroup ? 2 : 1;
    Rounding rounding{0, {subScales_[candidate / kSpanShifts]}};
    const float scale = d_ * type.multiple(rounding.code.subScale);
    float targets[kSpan];
    for (int j = 0; j < kSpan; ++j) targets[j] = targets_[j];
    QS_ROLLED
    for (int at = kSpan - kLatticeGroup; at >= 0; at -= kLatticeGroup) {
      float least = INFINITY;
      float aims[kLatticeGroup] = {};
      // A scan sees only the diagonal of the group's costs. A second one aims where each weight
      // would be best if its neighbours stayed, which wins about as much as an exact search.
      QS_ROLLED
      for (int scan = 0; scan < 2 * kGroupShifts; ++scan) {
        const std::uint32_t shift = candidate % kSpanShifts + scan / 2;
        for (int j = 0; j < kLatticeGroup && scan % 2 == 0; ++j) aims[j] = targets[at + j];
        const GroupCode code = nearestCode<kKind>(scanner, goalAt(at, aims), 1 / scale, shift);
        float values[kLatticeGroup];
        float slopes[kLatticeGroup];
        decodeGroup(type, scanner.grid, code, scale, values);
        const float loss = lossAt(at, targets + at, values, slopes);
        QS_IN_LANES
        for (int j = 0; j < kLatticeGroup; ++j) aims[j] = values[j] + slopes[j] / costOf(at + j);
        if (scan > 0 && !(loss < least)) continue;
        least = loss;
        rounding.code.groups[at / kLatticeGroup] = code;
        QS_IN_LANES
        for (int j = 0; j < kLatticeGroup; ++j) rounding.values[at + j] = values[j];
      }
      rounding.loss += least;
      passOn(at, rounding.values, targets);
    }
    return rounding;
  }

  QS_INLINE float lossOf(const float* values) const {
    float targets[kSpan];
    float slopes[kLatticeGroup];
    float loss = 0;
    for (int j = 0; j < kSpan; ++j) targets[j] = targets_[j];
    for (int at = kSpan - kLatticeGroup; at >= 0; at -= kLatticeGroup) {
      loss += lossAt(at, targets + at, values + at, slopes);
      passOn(at, values, targets);
    }
    return loss;
  }

 private:
  QS_INLINE float costOf(int weight) const {
    return costs_[weight * kLatticeGroup + weight % kLatticeGroup];
  }

  QS_INLINE GroupGoal goalAt(int at, const float* aims) const {
    constexpr LatticeType type = latticeTypeOf(kKind);
    float importances[kLatticeGroup];
    QS_IN_LANES
    for (int j = 0; j < kLatticeGroup; ++j) importances[j] = costOf(at + j);
    return goalOf(type, aims, importances);
  }

  /// e·D·eᵀ of one group. The slopes are e·D.
  QS_INLINE float lossAt(int at, const float* targets, const float* values, float* slopes) const {
    float terms[kLatticeGroup] = {};
    for (int i = 0; i < kLatticeGroup; ++i) {
      const float* costs = &costs_[std::int64_t{at + i} * kLatticeGroup];
      QS_IN_LANES
      for (int j = 0; j < kLatticeGroup; ++j) terms[j] += (targets[i] - values[i]) * costs[j];
    }
    QS_IN_LANES
    for (int j = 0; j < kLatticeGroup; ++j) {
      slopes[j] = terms[j];
      terms[j] *= targets[j] - values[j];
    }
    return sumByHalves<kLatticeGroup>(terms);
  }

  /// The shares of the group itself and of later ones are zero.
  QS_INLINE void passOn(int at, const float* values, float* targets) const {
    for (int i = at; i < at + kLatticeGroup && at > 0; ++i) {
      const float error = targets_[i] - values[i];
      for (int j = 0; j < kSpan - kLatticeGroup; ++j) targets[j] += error * shares_[i * kSpan + j];
    }
  }

  const float* shares_;
  const float* costs_;
  const float* targets_;
  float d_;
  int subScales_[kSpanCandidates];
};

/// The threads that take one row together, and share out its candidates. A CPU has one.
struct LoneThread {
  static constexpr int kSize = 1;

  static int member() { return 0; }
  static bool hasLeast(float /*loss*/) { return true; }  ///< True for exactly one member.
  static void meet() {}
};

/// Takes a row through the batch that starts at `begin`, from its last span to its first. The
/// members' losses add up to the row's. A descent passes on the change of each error, keeps a span
/// that it cannot improve, and gives the change of the loss.
template <LatticeKind kKind, typename Scanner, typename Team>
QS_INLINE Losses sweepLatticeBatch(const Scanner& scanner, const Team& team,
                                   const LatticePass& pass, std::int64_t row, int begin) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  constexpr int kSpan = type.span;
  float* feedback = pass.feedback + row * pass.size;
  Losses losses;
  QS_ROLLED
  for (int first = begin + kLatticeBatch - kSpan; first >= begin; first -= kSpan) {
    const std::int64_t place = row * pass.size + pass.columns[first];
    std::byte* record = pass.records + place / kLatticeBlock * type.recordBytes;
    const auto span = static_cast<int>(place % kLatticeBlock / kSpan);
    float weights[kSpan];
    float targets[kSpan];
    float old[kSpan];
    for (int j = 0; j < kSpan; ++j) {
      weights[j] = weightAt(pass.weights.data, pass.weights.type, place + j);
      targets[j] = weights[j] + feedback[first + j];
    }
    decodeSpan(type, scanner.grid, record, span, old);

    const SpanProblem<kKind> problem(pass, first, targets, storedBlockScale(type, record));
    typename SpanProblem<kKind>::Rounding best;
    QS_ROLLED
    for (int candidate = team.member(); candidate < kSpanCandidates; candidate += Team::kSize) {
      const auto rounding = problem.round(scanner, candidate);
      if (candidate == team.member() || rounding.loss < best.loss) best = rounding;
    }

    float* changes = pass.changes + row * kLatticeBatch + (first - begin);
    if (team.hasLeast(best.loss)) {
      const float oldLoss = pass.descends ? problem.lossOf(old) : 0;
      const bool stays = pass.descends && !(best.loss < oldLoss);
      if (!stays) {
        putSpan(type, span, best.code, PutInRecord{record});
        losses.after += best.loss - oldLoss;
      }
      for (int j = 0; j < kSpan; ++j) {
        changes[j] = stays ? 0 : (pass.descends ? old[j] : weights[j]) - best.values[j];
        const double error = weights[j] - old[j];
        if (!pass.descends) losses.before += pass.diagonal[first + j] * error * error;
      }
    }
    team.meet();
    for (int i = 0; i < kSpan; ++i) {
      const float change = changes[i];
      const float* shares = pass.shares + std::int64_t{first + i} * pass.size;
      for (int j = begin + team.member(); j < first; j += Team::kSize)
        feedback[j] += change * shares[j];
    }
    team.meet();
  }
  return losses;
}

}  // namespace quantscope
