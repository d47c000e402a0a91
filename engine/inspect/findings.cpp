#include "engine/inspect/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "engine/analysis/meters/measure.h"
#include "engine/analysis/metrics.h"
#include "engine/inspect/peers.h"
#include "engine/inspect/scan.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Kind = Finding::Kind;
using Severity = std::function<double(const TensorResult&)>;

constexpr std::size_t kMostOfAKind = 3;

/// Columns are looked at, in the tensors with the heaviest tails first, up to so many weights.
constexpr std::int64_t kMostSurveyed = std::int64_t{1} << 30;

/// Within its range a cast keeps at least 8 bits.
constexpr double kLeastCastDb = 40;

/// With six bits or more a tensor has this SQNR, and there is no use in telling of its error.
constexpr double kFineDb = 32;

/// So far below 6 dB a bit, the erased weights were more than dead channels.
constexpr double kErasedShortfallDb = 12;

bool isFine(const TensorResult& result) {
  return result.statistics.sqnrDb().value_or(INFINITY) >= kFineDb;
}

struct Candidate {
  double severity = 0;
  std::size_t tensor = 0;
};

std::string joined(const std::vector<std::string>& sentences) {
  std::string text;
  for (const std::string& one : sentences) text += (text.empty() || one.empty() ? "" : " ") + one;
  return text;
}

class Finder {
 public:
  Finder(const PreparedModel& model, std::span<const ResultPointer> results, Task& task)
      : model_(model), results_(results), task_(task), readable_(model.hasWeights()) {}

  std::vector<Finding> run(OutlierMemory& memory) {
    findNonFinite();
    findSaturated();
    findErased();
    findLargestShares();
    findWorst();
    findFallbacks();
    if (readable_) findOutlierColumns(memory);
    return std::move(findings_);
  }

 private:
  /// The tensors of a severity above zero, the most severe first.
  std::vector<Candidate> candidates(const Severity& severityOf) const {
    std::vector<Candidate> found;
    for (const ResultPointer& result : results_) {
      const double severity = severityOf(*result);
      if (severity > 0) found.push_back({severity, result->tensor});
    }
    std::ranges::stable_sort(found, std::greater(), &Candidate::severity);
    return found;
  }

  /// Has the first few written out by `fill`. The last of them stands for the rest.
  void list(Kind kind, const Severity& severityOf,
            const std::function<void(const TensorResult&, Finding&)>& fill) {
    for (std::size_t rank = 0; const auto& [severity, tensor] : candidates(severityOf)) {
      if (rank++ < kMostOfAKind) {
        fill(*results_[tensor], findings_.emplace_back(Finding{kind, tensor}));
      } else {
        findings_.back().alike.push_back(tensor);
      }
    }
  }

  void findNonFinite() {
    const auto count = [](const TensorResult& result) {
      return result.profile ? static_cast<double>(result.profile->nonFinite) : 0;
    };
    list(Kind::NonFinite, count, [&](const TensorResult& result, Finding& finding) {
      finding.title = formatCount(result.profile->nonFinite, "non-finite value");
      finding.explanation =
          "No scale can hold NaN or infinity, so the tensor is not quantized. In a weight, such "
          "values usually mean a damaged file or training that diverged.";
      if (readable_) finding.weight = firstNonFinite(model_, result.tensor, task_);
    });
  }

  /// A warning's second sentence names a scheme, which a target may not hold.
  std::string warningsOf(const TensorResult& result) const {
    std::vector<std::string> warnings = result.warnings;
    for (std::string& warning : warnings) {
      const std::size_t end = warning.find(". ");
      if (model_.policy && end != std::string::npos) warning.resize(end + 1);
    }
    return joined(warnings);
  }

  static bool isCast(const TensorResult& result) {
    return result.assignment.scheme && result.assignment.scheme->scale == ScaleType::None;
  }

  void findSaturated() {
    const auto count = [](const TensorResult& result) {
      return static_cast<double>(result.statistics.scalesSaturatedHigh);
    };
    list(Kind::SaturatedScales, count, [&](const TensorResult& result, Finding& finding) {
      finding.title = formatCount(result.statistics.scalesSaturatedHigh,
                                  isCast(result) ? "clipped weight" : "saturated scale");
      finding.explanation = warningsOf(result);
      finding.weight = result.statistics.maxErrorAt;
    });
  }

  void findErased() {
    const auto share = [](const TensorResult& result) -> double {
      const Statistics& statistics = result.statistics;
      if (isCast(result)) {
        return statistics.scalesSaturatedHigh == 0 &&
               statistics.sqnrDb().value_or(INFINITY) < kLeastCastDb;
      }
      const double least = std::min(kFineDb, 6 * result.bitsPerWeight - kErasedShortfallDb);
      if (statistics.sqnrDb().value_or(INFINITY) >= std::max(least, 1.0)) return 0;
      return static_cast<double>(statistics.scalesSaturatedLow) /
             static_cast<double>(std::max<std::int64_t>(statistics.scales.total(), 1));
    };
    list(Kind::ErasedScales, share, [&](const TensorResult& result, Finding& finding) {
      finding.title = isCast(result)
                          ? "Erased weights"
                          : formatCount(result.statistics.scalesSaturatedLow, "erased scale");
      finding.explanation = warningsOf(result);
      if (readable_) finding.weight = crestFactorOf(model_, result, {}, task_).faintestAt;
    });
  }

  /// Those whose share is large, and far above their size.
  void findLargestShares() {
    constexpr double kLargeShare = 0.05;
    constexpr double kFarAbove = 2;
    const std::vector<Candidate> ranked =
        candidates([](const TensorResult& result) { return result.predictedKl.value_or(0); });
    if (ranked.size() < 2) return;
    const auto weightsOf = [&](std::size_t tensor) {
      return static_cast<double>(model_.tensors()[tensor].elements());
    };
    double total = 0;
    double weights = 0;
    for (const auto& [divergence, tensor] : ranked) {
      total += divergence;
      weights += weightsOf(tensor);
    }
    for (const auto& [divergence, tensor] : ranked | std::views::take(kMostOfAKind)) {
      const double share = divergence / total;
      const double size = weightsOf(tensor) / weights;
      if (share < kLargeShare || share <= kFarAbove * size || isFine(*results_[tensor])) continue;
      findings_.push_back(
          {Kind::LargestShare, tensor, results_[tensor]->statistics.maxErrorAt,
           formatShare(share) + " of the predicted KL",
           fmt::format("It adds {:.3g} of {:.3g}, but has only {:.2g}% of the weights.", divergence,
                       total, 100 * size)});
    }
  }

  void explain(const PeerComparison& comparison, Finding& finding) {
    const Diagnosis diagnosis = diagnose(model_, results_, comparison, task_);
    finding.explanation = diagnosis.text;
    finding.weight = diagnosis.weight;
    if (diagnosis.cause == Diagnosis::Cause::OutlierColumns)
      columnsNamed_.push_back(comparison.tensor);
  }

  void findWorst() {
    const std::vector<PeerComparison> comparisons = compareWithPeers(model_, results_);
    if (comparisons.size() < 2) return;
    const PeerComparison& worst = comparisons.front();
    const auto standsOut = [](const PeerComparison& one) {
      return one.isFarWorse() && one.sqnrDb < kFineDb;
    };
    if (standsOut(worst)) {
      explain(worst, findings_.emplace_back(
                         Finding{Kind::WorstLayer, worst.tensor, {}, "Lowest SQNR of all layers"}));
    }

    findWorstCalibrated();

    std::vector<const PeerComparison*> behind(results_.size());
    for (const PeerComparison& comparison : std::span(comparisons).subspan(1)) {
      if (standsOut(comparison)) behind[comparison.tensor] = &comparison;
    }
    const auto shortfall = [&](const TensorResult& result) {
      return behind[result.tensor] ? behind[result.tensor]->shortfallDb : 0;
    };
    list(Kind::WorseThanPeers, shortfall, [&](const TensorResult& result, Finding& finding) {
      finding.title = fmt::format("{:.1f} dB worse than its peers", shortfall(result));
      explain(*behind[result.tensor], finding);
    });
  }

  void findWorstCalibrated() {
    const Measure measure = measureOf(model_);
    if (measure == Measure::Weight || measure == Measure::Divergence) return;
    const std::vector<Candidate> ranked = candidates([&](const TensorResult& result) {
      return errorBy(measure, result).value_or(ErrorSums()).relative().value_or(0);
    });
    if (ranked.size() < 2) return;
    const auto [error, tensor] = ranked.front();
    constexpr double kFarAbove = 2;
    const double median = ranked[ranked.size() / 2].severity;
    if (error < kFarAbove * median || -20 * std::log10(error) >= kFineDb) return;
    const TensorResult& result = *results_[tensor];
    const double ofWeights = errorBy(Measure::Weight, result)->relative().value_or(0);
    findings_.push_back(
        {Kind::WorstCalibrated, tensor, result.statistics.maxErrorAt,
         fmt::format("Most {} of all layers", titleOf(measure)),
         fmt::format(
             "{:.3g}%, against {:.3g}% in the median layer. Its weights alone are off by "
             "{:.3g}%{}.",
             100 * error, 100 * median, 100 * ofWeights,
             error > ofWeights ? ", so its inputs bring out the error more than the signal" : "")});
  }

  /// One finding for each scheme that stands in for another, at the largest of its tensors.
  void findFallbacks() {
    const auto size = [](const TensorResult& result) {
      const Assignment& assignment = result.assignment;
      return assignment.fallbackFrom ? static_cast<double>(assignment.bytes) : 0;
    };
    const std::size_t first = findings_.size();
    for (const Candidate& candidate : candidates(size)) {
      const Assignment& assignment = results_[candidate.tensor]->assignment;
      const std::string title = fmt::format(
          "{} falls back to {}", shortName(assignment.fallbackFrom), shortName(assignment.scheme));
      const auto listed = std::span(findings_).subspan(first);
      const auto same = std::ranges::find(listed, title, &Finding::title);
      if (same != listed.end() || listed.size() == kMostOfAKind) {
        (same != listed.end() ? *same : listed.back()).alike.push_back(candidate.tensor);
        continue;
      }
      findings_.push_back(
          {Kind::Fallback,
           candidate.tensor,
           {},
           title,
           fmt::format("It takes {:.2f} bits per weight, as {}.",
                       results_[candidate.tensor]->bitsPerWeight, assignment.reason)});
    }
  }

  void findOutlierColumns(OutlierMemory& memory) {
    const auto tails = [](const TensorResult& result) {
      return result.profile && !isFine(result) ? kurtosisOf(*result.profile) : 0;
    };
    std::vector<double> ratios(results_.size());
    std::int64_t surveyed = 0;
    for (const auto& [kurtosis, tensor] : candidates(tails)) {
      if (surveyed >= kMostSurveyed) break;
      surveyed += model_.tensors()[tensor].elements();
      if (!memory.contains(tensor)) memory.emplace(tensor, outlierColumnsOf(model_, tensor, task_));
      ratios[tensor] = memory[tensor].ratio;
    }
    for (const std::size_t tensor : columnsNamed_) ratios[tensor] = 0;

    const auto ratio = [&](const TensorResult& result) { return ratios[result.tensor]; };
    list(Kind::OutlierColumns, ratio, [&](const TensorResult& result, Finding& finding) {
      const OutlierColumns& outliers = memory[result.tensor];
      finding.title = formatCount(std::ssize(outliers.columns), "outlier column");
      const bool sharesScales =
          weightsPerScale(Layout(*result.assignment.scheme, result.assignment.matrix)) != 1;
      finding.explanation =
          describe(outliers) +
          (sharesScales ? ". The weights that share a scale with such a column get coarser "
                          "steps, which the SQNR hides if the column holds much of the signal."
                        : ". Under this scheme each column has a scale of its own, and the "
                          "rotation spreads what is left, so no neighbour suffers much.");
      finding.weight = outliers.peakAt;
    });
  }

  const PreparedModel& model_;
  std::span<const ResultPointer> results_;
  Task& task_;
  bool readable_;
  std::vector<Finding> findings_;
  std::vector<std::size_t> columnsNamed_;  ///< Tensors whose outlier columns are listed already.
};

}  // namespace

std::vector<Finding> findingsOf(const PreparedModel& model, std::span<const ResultPointer> results,
                                Task& task, OutlierMemory* memory) {
  OutlierMemory own;
  return Finder(model, results, task).run(memory ? *memory : own);
}

}  // namespace quantscope
