#include "engine/analysis/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "engine/analysis/meters/measure.h"

namespace quantscope {
namespace {

constexpr double kExactSqnr = std::numeric_limits<double>::infinity();

Metric percentileMetric(const std::string& name, double fraction, unsigned views) {
  return {.key = name,
          .group = "abs_error_percentiles",
          .title = "Error " + name,
          .help =
              "The |w − ŵ| that this share of the weights stays below. It is read from the "
              "histogram, so within 1/16 of its value.",
          .views = views,
          .of = [=](const Measurements& of) { return of.statistics.errorPercentile(fraction); }};
}

}  // namespace

const std::vector<Metric>& metricTable() {
  using enum Metric::Unit;
  using enum Metric::View;
  using Of = const Measurements&;
  const auto hasImportance = [](const PreparedModel& model) {
    return allows(model, Measure::Weighted);
  };
  const auto hasSamples = [](const PreparedModel& model) { return allows(model, Measure::Output); };
  static const std::vector<Metric> kMetrics{
      {.key = "mse",
       .title = "MSE",
       .help = "Σ(w − ŵ)² / n, the mean squared error.",
       .views = kJson | kCsv | kInspector,
       .of = [](Of of) { return of.statistics.mse(); }},
      {.key = "sqnr_db",
       .title = "SQNR",
       .help = "10·log10(Σw² / Σ(w − ŵ)²), the signal-to-quantization-noise ratio, where ŵ is what "
               "the stored bytes decode to. Higher is better; one more bit gives about 6 dB.",
       .unit = Decibels,
       .of = [](Of of) { return of.statistics.sqnrDb().value_or(kExactSqnr); }},
      {.key = "max_abs_error",
       .title = "Max error",
       .help = "max |w − ŵ|, the largest error of any one weight.",
       .views = kJson | kCsv | kInspector | kTables,
       .ofOneWeight = true,
       .of = [](Of of) { return of.statistics.maxError; }},
      {.key = "abs_error_p99",  // The CSV has one percentile, in another place than the JSON.
       .views = kCsv,
       .of = [](Of of) { return of.statistics.errorPercentile(0.99); }},
      {.key = "cosine_similarity",
       .title = "Cosine similarity",
       .help = "Σwŵ / (‖w‖·‖ŵ‖), which is 1 where the original and the decoded weights have the "
               "same direction.",
       .unit = Cosine,
       .views = kJson | kCsv | kInspector,
       .of = [](Of of) { return of.statistics.cosineSimilarity(); }},
      percentileMetric("p50", 0.5, kJson | kInspector),
      percentileMetric("p90", 0.9, kJson),
      percentileMetric("p99", 0.99, kJson | kInspector),
      percentileMetric("p99.9", 0.999, kJson | kInspector),
      {.key = "weighted_error",
       .title = "Weighted error",
       .shortTitle = "Weighted",
       .help = "√(Σ importance·(w − ŵ)² / Σ importance·w²); lower is better. " +
               describe(Measure::Weighted),
       .unit = Percent,
       .of = [](Of of) { return of.weighted.value_or(ErrorSums()).relative(); },
       .needs = hasImportance,
       .storedAs = "weighted",
       .sums = &Measurements::weighted},
      {.key = "weighted_sqnr_db",
       .views = kJson,
       .of = [](Of of) { return of.weighted.value_or(ErrorSums()).sqnrDb(); },
       .needs = hasImportance},
      {.key = "output_error",
       .title = "Output error",
       .shortTitle = "Output",
       .help = "‖X(W − Ŵ)ᵀ‖ / ‖XWᵀ‖; lower is better. " + describe(Measure::Output),
       .unit = Percent,
       .of = [](Of of) { return of.output.value_or(ErrorSums()).relative(); },
       .needs = hasSamples,
       .storedAs = "output",
       .sums = &Measurements::output},
      {.key = "output_sqnr_db",
       .views = kJson,
       .of = [](Of of) { return of.output.value_or(ErrorSums()).sqnrDb(); },
       .needs = hasSamples},
      {.key = "predicted_kl",
       .title = "Predicted KL",
       .help = "Σ fisher·(w − ŵ)², in nats; lower is better. " + describe(Measure::Divergence),
       .addsUp = true,
       .of = [](Of of) { return of.predictedKl; },
       .needs = [](const PreparedModel& model) { return allows(model, Measure::Divergence); },
       .storedAs = "predicted_kl",
       .sums = &Measurements::predictedKl},
  };
  return kMetrics;
}

std::vector<const Metric*> metricsIn(Metric::View view) {
  std::vector<const Metric*> metrics;
  for (const Metric& metric : metricTable()) {
    if ((metric.views & view) != 0) metrics.push_back(&metric);
  }
  return metrics;
}

const Metric& sqnrMetric() { return *std::ranges::find(metricTable(), "sqnr_db", &Metric::key); }

const Metric& predictedKlMetric() {
  return *std::ranges::find(metricTable(), "predicted_kl", &Metric::key);
}

std::string formatShare(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::vector<const Metric*> shownHeadlines(const std::function<bool(const Metric&)>& isKnown) {
  std::vector<const Metric*> shown;
  for (const Metric* metric : metricsIn(Metric::kHeadline)) {
    if (metric->needs && !isKnown(*metric)) continue;
    std::erase_if(shown, [](const Metric* earlier) { return earlier->needs != nullptr; });
    shown.push_back(metric);
  }
  return shown;
}

std::optional<double> Metric::ofTensor(const TensorResult& result) const {
  return result.assignment.scheme ? of(result) : std::nullopt;
}

std::optional<double> Metric::ofTotal(const Totals& totals) const {
  return totals.quantizedTensors > 0 && totals.unmeasuredTensors == 0 ? of(totals) : std::nullopt;
}

std::optional<double> Metric::shareOf(const Measurements& part, const Totals& totals) const {
  const std::optional<double> value = addsUp ? of(part) : std::nullopt;
  const double total = value ? ofTotal(totals).value_or(0) : 0;
  return total > 0 ? std::optional(*value / total) : std::nullopt;
}

bool Metric::isAmong(std::span<const ResultPointer> results) const {
  const auto hasIt = [this](const ResultPointer& result) { return result && ofTensor(*result); };
  return !needs || std::ranges::any_of(results, hasIt);
}

std::string Metric::format(std::optional<double> value) const {
  if (!value) return {};
  if (unit == Unit::Number) return fmt::format("{:.3g}", *value);
  if (unit == Unit::Cosine) return fmt::format("{:.6f}", *value);
  if (unit == Unit::Decibels)
    return *value == kExactSqnr ? "exact" : fmt::format("{:.2f} dB", *value);
  const double percent = 100 * *value;
  return percent < 99.95 ? fmt::format("{:#.3g}%", percent) : fmt::format("{:.0f}%", percent);
}

std::string Metric::formatWithShare(const Measurements& part, const Totals& totals) const {
  const std::optional<double> share = shareOf(part, totals);
  return format(of(part)) + (share ? " (" + formatShare(*share) + ")" : "");
}

bool countsInTotals(const PreparedModel& model, const TensorResult& result) {
  const Calibration* calibration = model.calibrationOf(result.tensor);
  return !calibration || !calibration->estimated;
}

void addStored(Measurements& total, const PreparedModel& model, const TensorResult& result) {
  if (!countsInTotals(model, result)) return;
  forEachStored([&](const std::string&, auto member) {
    auto& sum = total.*member;
    if (const auto& part = result.*member) (sum ? *sum : sum.emplace()) += *part;
  });
}

}  // namespace quantscope
