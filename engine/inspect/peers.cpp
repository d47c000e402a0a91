#include "engine/inspect/peers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/architecture/model_spec.h"
#include "engine/inspect/scan.h"
#include "engine/text.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

using Cause = Diagnosis::Cause;

/// Fewer have no median to speak of.
constexpr std::size_t kFewestPeers = 4;

/// Far worse is a quarter more squared error, and well outside the peers' own scatter.
constexpr double kFarDb = 1;
constexpr double kFarSpreads = 5;

/// A shortfall that needs no explanation.
constexpr double kSlightDb = 0.25;

/// A cause is named when it accounts for this share of the shortfall.
constexpr double kTellingShare = 1.0 / 3;

constexpr double kDbPerBit = 6.02;

double decibels(double ratio) { return 20 * std::log10(ratio); }

/// Compares each of `group`, which ascends by SQNR, with its median and median absolute deviation.
void compareWithin(const std::vector<PeerComparison*>& group, const std::string& peers) {
  const PeerComparison& median = *group[group.size() / 2];
  std::vector<double> distances;
  distances.reserve(group.size());
  for (const PeerComparison* one : group)
    distances.push_back(std::abs(one->sqnrDb - median.sqnrDb));
  std::ranges::sort(distances);
  for (PeerComparison* one : group) {
    one->peers = peers;
    one->median = median.tensor;
    one->shortfallDb = median.sqnrDb - one->sqnrDb;
    one->spreadDb = distances[(distances.size() - 1) / 2];
  }
}

std::string comparisonText(const PeerComparison& comparison) {
  if (std::abs(comparison.shortfallDb) < kSlightDb) {
    return fmt::format("{:.2f} dB, close to the median of {}.", comparison.sqnrDb,
                       comparison.peers);
  }
  return fmt::format("{:.2f} dB, {:.1f} dB {} the median of {}.", comparison.sqnrDb,
                     std::abs(comparison.shortfallDb),
                     comparison.shortfallDb > 0 ? "below" : "above", comparison.peers);
}

Diagnosis fromHistograms(const TensorResult& own, const TensorResult& peer) {
  const double tails = own.profile ? kurtosisOf(*own.profile) : 0;
  const double usual = peer.profile ? kurtosisOf(*peer.profile) : 0;
  if (usual == 0 || tails < 1.25 * usual) {
    return {Cause::Unknown, "Without the weights, no cause can be found."};
  }
  return {Cause::HeavyTails,
          fmt::format("Its weights have heavier tails, with a kurtosis of {:.1f} against {:.1f}.",
                      tails, usual)};
}

Diagnosis fromWeights(const PreparedModel& model, const TensorResult& own, const TensorResult& peer,
                      double shortfallDb, Task& task) {
  if (isTrellis(*own.assignment.scheme)) {
    return {Cause::Unknown,
            "The rotation hides outliers from a trellis, so they do not explain that."};
  }
  const OutlierColumns outliers = outlierColumnsOf(model, own.tensor, task);
  const CrestFactor crest = crestFactorOf(model, own, outliers.columns, task);
  const double usual = crestFactorOf(model, peer, {}, task).all;
  const double telling = kTellingShare * shortfallDb;
  const bool scaled = weightsPerScale(Layout(*own.assignment.scheme, own.assignment.matrix)) > 0;
  if (!scaled || usual == 0 || !(decibels(crest.all / usual) >= telling)) {
    return {Cause::Unknown, "Outliers do not explain that."};
  }
  const std::string effect = fmt::format(
      "scales follow peaks of {:.1f} times the RMS (peers: {:.1f}), so the other weights get "
      "coarser steps.",
      crest.all, usual);
  if (!outliers.columns.empty() && decibels(crest.all / crest.withoutColumns) >= telling) {
    return {Cause::OutlierColumns, describe(outliers) + ": " + effect, outliers.peakAt};
  }
  return {Cause::HeavyTails, "Its weights have heavy tails: " + effect};
}

Diagnosis causeOf(const PreparedModel& model, const TensorResult& own, const TensorResult& peer,
                  double shortfallDb, Task& task) {
  if (shortfallDb < kSlightDb) return {};
  if (kDbPerBit * (peer.bitsPerWeight - own.bitsPerWeight) >= 2 * kTellingShare * shortfallDb &&
      own.assignment.scheme != peer.assignment.scheme) {
    return {Cause::FewerBits,
            fmt::format("As {} it has {:.2f} bits per weight, against {:.2f}.",
                        shortName(own.assignment.scheme), own.bitsPerWeight, peer.bitsPerWeight)};
  }
  // A few erased scales, as of dead channels, cost next to nothing.
  const Statistics& statistics = own.statistics;
  if (statistics.scalesSaturatedHigh > 0 ||
      4 * statistics.scalesSaturatedLow > statistics.scales.total()) {
    return {Cause::Scales, "Its weights lie outside the range that the scheme's scales can hold."};
  }
  return model.hasWeights() ? fromWeights(model, own, peer, shortfallDb, task)
                            : fromHistograms(own, peer);
}

}  // namespace

bool PeerComparison::isFarWorse() const {
  return shortfallDb >= std::max(kFarDb, kFarSpreads * spreadDb);
}

std::vector<PeerComparison> compareWithPeers(const PreparedModel& model,
                                             std::span<const ResultPointer> results) {
  std::vector<PeerComparison> comparisons;
  for (const ResultPointer& result : results) {
    const auto sqnr = result->assignment.scheme ? result->statistics.sqnrDb() : std::nullopt;
    if (sqnr) comparisons.push_back({result->tensor, *sqnr});
  }
  if (comparisons.empty()) return comparisons;
  std::ranges::stable_sort(comparisons, {}, &PeerComparison::sqnrDb);

  std::vector<PeerComparison*> all;
  std::map<std::string, std::vector<PeerComparison*>> byScheme;
  std::map<std::pair<std::string, std::string>, std::vector<PeerComparison*>> byRole;
  for (PeerComparison& comparison : comparisons) {
    const std::string scheme = shortName(results[comparison.tensor]->assignment.scheme);
    const Place place = specOf(model.catalogue()).of(model.tensors()[comparison.tensor].name).place;
    all.push_back(&comparison);
    byScheme[scheme].push_back(&comparison);
    if (place.role == LayerRole::Other) continue;
    const std::string role = (place.inExperts ? "expert " : "") + std::string(toString(place.role));
    byRole[{scheme, role}].push_back(&comparison);
  }

  // From the widest group to the narrowest, whose comparison is the one that stays.
  compareWithin(all, "the " + formatCount(std::ssize(all), "quantized layer"));
  for (const auto& [scheme, group] : byScheme) {
    if (group.size() < kFewestPeers) continue;
    compareWithin(group, "the " + formatCount(std::ssize(group), scheme + " layer"));
  }
  for (const auto& [key, group] : byRole) {
    if (group.size() < kFewestPeers) continue;
    compareWithin(group,
                  fmt::format("the {}{}", formatCount(std::ssize(group), key.second + " layer"),
                              byScheme.size() > 1 ? " in " + key.first : ""));
  }
  return comparisons;
}

Diagnosis diagnose(const PreparedModel& model, std::span<const ResultPointer> results,
                   const PeerComparison& comparison, Task& task) {
  const TensorResult& own = *results[comparison.tensor];
  Diagnosis diagnosis =
      causeOf(model, own, *results[comparison.median], comparison.shortfallDb, task);
  diagnosis.text =
      comparisonText(comparison) + (diagnosis.text.empty() ? "" : " ") + diagnosis.text;
  if (diagnosis.cause != Cause::OutlierColumns) diagnosis.weight = own.statistics.maxErrorAt;
  return diagnosis;
}

std::string describe(const OutlierColumns& outliers) {
  constexpr std::ptrdiff_t kMostNamed = 3;
  const std::vector<std::int64_t>& columns = outliers.columns;
  const std::ptrdiff_t count = std::ssize(columns);
  std::string list = fmt::format("Column{} {}", count > 1 ? "s" : "", columns.front());
  for (std::ptrdiff_t at = 1; at < std::min(count, kMostNamed); ++at) {
    list += fmt::format("{}{}", at + 1 == count ? " and " : ", ", columns[at]);
  }
  if (count > kMostNamed) list += " and " + formatCount(count - kMostNamed) + " more";
  return fmt::format("{} {} {:.1f} times as large as the median column", list,
                     count > 1 ? "are up to" : "is", outliers.ratio);
}

}  // namespace quantscope
