#include "engine/report/plots.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/inspect/binning.h"
#include "engine/inspect/shared_codes.h"
#include "engine/report/chart.h"
#include "engine/report/markup.h"
#include "engine/sweep/sweep.h"
#include "engine/text.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope::html {
namespace {

constexpr int kWide = 1040;
constexpr int kHalf = 500;

/// Casts would take half the width for three points.
constexpr double kMostSweptBits = 10;

/// Gives names the colours c0 to c6 of the style in turn, and lists them.
class Legend {
 public:
  std::string lookOf(const std::string& name) {
    constexpr std::size_t kColours = 7;
    const auto place = static_cast<std::size_t>(std::ranges::find(names_, name) - names_.begin());
    if (place == names_.size()) names_.push_back(name);
    return fmt::format("c{}{}", place % kColours, place / kColours % 2 == 1 ? " ring" : "");
  }

  std::string markup() {
    std::string out = R"(<p class="legend">)";
    for (const std::string& name : names_) {
      out += fmt::format(R"(<span><i class="{}"></i>{}</span> )", lookOf(name), escaped(name));
    }
    return out + "</p>";
  }

 private:
  std::vector<std::string> names_;
};

struct Point {
  const TensorResult* result = nullptr;
  double place = 0;
  double sqnr = 0;
};

/// More dots than pixels tell nothing, so of neighbours only the worst stays.
std::vector<Point> thinned(const std::vector<Point>& points) {
  constexpr std::int64_t kMostDots = 2000;
  const std::int64_t step = ceilDiv(std::ssize(points), kMostDots);
  std::vector<Point> kept;
  for (std::int64_t first = 0; first < std::ssize(points); first += step) {
    const auto neighbours =
        std::span(points).subspan(first, std::min(step, std::ssize(points) - first));
    kept.push_back(std::ranges::min(neighbours, {}, &Point::sqnr));
  }
  return kept;
}

std::string barFigure(std::string_view title, std::string_view note, const Bars& bars, Axis x,
                      std::string_view counted, std::string_view look) {
  if (bars.percents.empty()) return {};
  x.low = bars.edges.front();
  x.high = bars.edges.back();
  Chart chart(kHalf, 220, x,
              {0, 1.05 * std::ranges::max(bars.percents), fmt::format("% of {}", counted)});
  for (std::size_t i = 0; i < bars.percents.size(); ++i) {
    if (bars.percents[i] <= 0) continue;
    const std::string range = x.wholeNumbers
                                  ? fmt::format("code {}", i)
                                  : number(bars.edges[i]) + " to " + number(bars.edges[i + 1]);
    chart.addBar(bars.edges[i], bars.edges[i + 1], bars.percents[i], look,
                 fmt::format("{}: {}%", range, number(bars.percents[i])));
  }
  return figure(title, note, chart.svg(title), false);
}

/// A few outliers would press all other values into one bar, so they are counted beside it.
std::string centredFigure(std::string_view title, const Histogram& histogram, std::string label,
                          std::string_view look) {
  const double reach = reachOf(histogram);
  const Bars bars = linearBars(histogram, bulkReachOf(histogram));
  double shown = 0;
  for (const double percent : bars.percents) shown += percent;
  const std::string note = bars.edges.empty() || bars.edges.back() >= reach
                               ? ""
                               : fmt::format("{}% lie further out, up to ±{}",
                                             number(std::max(100 - shown, 0.0)), number(reach));
  return barFigure(title, note, bars, {.label = std::move(label)}, "weights", look);
}

/// The codes of different schemes do not add up, so a mixture shows its commonest.
std::string codeFigure(const Outcome& outcome) {
  std::map<std::string, Statistics> byScheme;
  std::map<std::string, std::string> codeNames;
  for (const ResultPointer& result : outcome.results) {
    const Statistics& statistics = result->statistics;
    if (statistics.codeUse.empty()) continue;
    const std::string name = shortName(result->assignment.scheme);
    codeNames[name] = codeNameOf(*result->assignment.scheme);
    byScheme[name].merge({.count = statistics.count, .codeUse = statistics.codeUse});
  }
  if (byScheme.empty()) return {};
  const auto commonest =
      std::ranges::max_element(byScheme, {}, [](const auto& entry) { return entry.second.count; });
  return barFigure("Use of codes", "in " + commonest->first, indexedBars(commonest->second.codeUse),
                   {.label = "stored " + codeNames[commonest->first], .wholeNumbers = true},
                   "weights", "c3");
}

}  // namespace

std::string figure(std::string_view title, std::string_view note, std::string_view body,
                   bool wide) {
  return fmt::format(
      R"(<figure class="card{}"><figcaption><b>{}</b> <span>{}</span></figcaption>{}</figure>)"
      "\n",
      wide ? " wide" : "", escaped(title), escaped(note), body);
}

std::string sqnrFigure(const Outcome& outcome) {
  std::vector<Point> points;
  for (const ResultPointer& result : outcome.results) {
    const double sqnr = result->statistics.sqnrDb().value_or(NAN);
    if (std::isfinite(sqnr))
      points.push_back({result.get(), static_cast<double>(points.size() + 1), sqnr});
  }
  if (points.empty()) return {};
  const auto [worst, best] = std::ranges::minmax(points, {}, &Point::sqnr);
  const double margin = std::max(0.08 * (best.sqnr - worst.sqnr), 0.25);
  const Axis x{0, points.back().place + 1, "quantized tensors, in the order of the table", false,
               true};
  Chart chart(kWide, 260, x, {worst.sqnr - 2 * margin, best.sqnr + margin, "SQNR (dB)"});
  if (const auto whole = outcome.totals.statistics.sqnrDb();
      whole && outcome.totals.unmeasuredTensors == 0) {
    chart.addLine({{x.low, *whole}, {x.high, *whole}}, "guide");
  }
  Legend legend;
  const auto nameOf = [&](const Point& point) {
    return outcome.model.tensors()[point.result->tensor].name;
  };
  for (const Point& point : thinned(points)) {
    const std::string scheme = shortName(point.result->assignment.scheme);
    chart.addDot(point.place, point.sqnr, legend.lookOf(scheme),
                 fmt::format("{}\n{} · {:.2f} dB", nameOf(point), scheme, point.sqnr),
                 anchorOf(point.result->tensor));
  }
  chart.addText(worst.place, worst.sqnr, nameOf(worst));
  return figure("SQNR by tensor", "Higher is better. The dashed line is the whole model's.",
                chart.svg("SQNR by tensor") + legend.markup());
}

std::string sweepFigure(const Outcome& outcome, const Sweep& sweep) {
  std::vector<const Sweep::Entry*> entries;
  double highest = 1;
  for (const Sweep::Entry& entry : sweep.entries) {
    const double sqnr = entry.model.sqnrDb().value_or(NAN);
    if (!std::isfinite(sqnr) || entry.model.bitsPerWeight() > kMostSweptBits) continue;
    entries.push_back(&entry);
    highest = std::max(highest, sqnr);
  }
  if (entries.empty()) return {};
  const Axis x{1, kMostSweptBits, "bits per quantized weight", false, true};
  Chart chart(kWide, 340, x,
              {0, std::max(highest, gaussianBoundDb(kMostSweptBits)) + 1, "SQNR (dB)"});
  chart.addLine({{x.low, gaussianBoundDb(x.low)}, {x.high, gaussianBoundDb(x.high)}}, "guide");
  Legend legend;
  for (const Sweep::Entry* entry : entries) {
    const double bits = entry->model.bitsPerWeight();
    const double sqnr = entry->model.sqnrDb().value();
    chart.addDot(bits, sqnr, legend.lookOf(std::string(entry->scheme.type->family)),
                 fmt::format("{}\n{:.2f} bits · {:.2f} dB · {}", shortName(entry->scheme), bits,
                             sqnr, formatBytes(entry->model.bytes)));
  }

  double bytes = 0;
  for (const ResultPointer& result : outcome.results) {
    if (result->assignment.scheme) bytes += static_cast<double>(result->assignment.bytes);
  }
  const Statistics& whole = outcome.totals.statistics;
  const double bits = 8 * bytes / static_cast<double>(whole.count);
  if (const auto sqnr = whole.sqnrDb();
      sqnr && bits <= kMostSweptBits && outcome.totals.unmeasuredTensors == 0) {
    chart.addDot(bits, *sqnr, "chosen",
                 fmt::format("This analysis\n{:.2f} bits · {:.2f} dB", bits, *sqnr));
  }
  std::string note =
      "One dot for each scheme; the large ring is this analysis. The dashed line is the bound for "
      "normal values of one variance.";
  if (std::ranges::any_of(entries, isTrellis, &Sweep::Entry::scheme)) {
    note += " A trellis is estimated from a sample of tiles.";
  }
  return figure("Error against size", note,
                chart.svg("SQNR against bits per weight") + legend.markup());
}

std::string divergenceSweepFigure(const Outcome& outcome, const Sweep& sweep) {
  struct Dot {
    double bits = 0;
    double divergence = 0;
    std::string look;
    std::string name;
  };
  const auto weights = static_cast<double>(outcome.totals.weights);
  Legend legend;
  std::vector<Dot> dots;
  for (const Sweep::Entry& entry : sweep.entries) {
    const SweepPoint& point = entry.model;
    if (point.predictedKl.value_or(0) <= 0 || point.bitsPerWeight() > kMostSweptBits) continue;
    dots.push_back({8 * static_cast<double>(point.bytes) / weights, *point.predictedKl,
                    legend.lookOf(std::string(entry.scheme.type->family)),
                    shortName(entry.scheme)});
  }
  if (dots.empty()) return {};
  if (const double own = outcome.totals.predictedKl.value_or(0); own > 0) {
    dots.push_back({outcome.totals.bitsPerWeight, own, "chosen", "This analysis"});
  }
  const auto [least, most] = std::ranges::minmax(dots, {}, &Dot::divergence);
  const auto [smallest, largest] = std::ranges::minmax(dots, {}, &Dot::bits);
  Chart chart(kWide, 340, {smallest.bits - 0.5, largest.bits + 0.5, "bits per weight", false, true},
              {least.divergence / 2, most.divergence * 2, "predicted KL", true});
  for (const auto& [bits, divergence, look, name] : dots) {
    chart.addDot(bits, divergence, look,
                 fmt::format("{}\n{:.2f} bits · {:.3g}", name, bits, divergence));
  }
  return figure("Predicted KL against size",
                "Lower is better. One dot for each scheme; the large ring is this analysis.",
                chart.svg("Predicted KL against bits per weight") + legend.markup());
}

std::string histogramFigures(const Outcome& outcome) {
  const Totals& totals = outcome.totals;
  const Statistics& statistics = totals.statistics;
  return centredFigure("Weights", totals.values, "w", "c0") +
         centredFigure("Errors", statistics.errors, "w − ŵ", "c1") +
         barFigure("Scales", "", logarithmicBars(statistics.scales),
                   {.label = "magnitude of the stored scale", .logarithmic = true}, "scales",
                   "c2") +
         codeFigure(outcome);
}

}  // namespace quantscope::html
