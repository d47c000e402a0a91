#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/analysis/meters/measure.h"
#include "engine/analysis/metrics.h"
#include "engine/inspect/color_scale.h"
#include "engine/inspect/model_map.h"
#include "engine/report/markup.h"
#include "engine/report/plots.h"
#include "engine/text.h"

namespace quantscope::html {
namespace {

constexpr double kWidth = 1040;
constexpr double kCellHeight = 22;
constexpr double kWidestCell = 90;
constexpr double kLetterWidth = 6.5;
constexpr std::size_t kLongestLabel = 26;

std::string cssColor(std::uint32_t color) { return fmt::format("#{:06x}", color & 0xffffff); }

std::string labelOf(const std::string& name) {
  return name.size() > kLongestLabel ? std::string(shortened(name, kLongestLabel - 1)) + "…" : name;
}

double widestOf(const std::vector<std::string>& names) {
  std::size_t longest = 0;
  for (const std::string& name : names)
    longest = std::max(longest, std::min(name.size(), kLongestLabel));
  return kLetterWidth * static_cast<double>(longest);
}

/// The page is wide, so the map's rows run from left to right.
std::string labelsOf(const ModelMap& map, double left, double cellWidth, double bottom) {
  std::string out;
  for (int role = 0; role < std::ssize(map.columns); ++role) {
    out += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="end">{}</text>)", left - 6,
                       (role + 0.7) * kCellHeight, escaped(labelOf(map.columns[role])));
  }
  const int step = static_cast<int>(std::ceil(20 / cellWidth));
  for (int depth = 0; depth < std::ssize(map.rows); depth += step) {
    const std::string label = labelOf(map.rows[depth]);
    const bool fits = kLetterWidth * displayWidth(label) <= step * cellWidth;
    out += fmt::format(
        R"~(<text transform="translate({:.1f} {}) rotate({})" text-anchor="{}">{}</text>)~",
        left + (depth + 0.5) * cellWidth, bottom + 14, fits ? 0 : -30, fits ? "middle" : "end",
        escaped(label));
  }
  return out;
}

}  // namespace

std::string mapFigure(const Outcome& outcome) {
  const bool byKl = outcome.totals.predictedKl.value_or(0) > 0;
  const auto sqnrOf = [&](std::size_t tensor) {
    const auto sums =
        errorBy(byKl ? Measure::Divergence : Measure::Weight, *outcome.results[tensor]);
    return sums.value_or(ErrorSums()).sqnrDb().value_or(NAN);
  };
  const auto textOf = [&](double decibels) {
    if (!byKl) return fmt::format("{:.2f} dB", decibels);
    return predictedKlMetric().formatWithShare({.predictedKl = std::pow(10, -decibels / 10)},
                                               outcome.totals);
  };
  std::vector<std::size_t> tensors;
  for (std::size_t tensor = 0; tensor < outcome.results.size(); ++tensor) {
    if (std::isfinite(sqnrOf(tensor))) tensors.push_back(tensor);
  }
  if (tensors.size() < 2) return {};
  const ModelMap map = modelMapOf(outcome.model, tensors);

  std::vector<double> worstOfCells;
  worstOfCells.reserve(map.cells.size());
  for (const ModelMap::Cell& cell : map.cells) {
    worstOfCells.push_back(sqnrOf(std::ranges::min(cell.tensors, {}, sqnrOf)));
  }
  SqnrColors colors;
  colors.cover(worstOfCells);

  const double left = std::max(widestOf(map.columns), 0.8 * widestOf(map.rows)) + 12;
  const double width =
      std::min((kWidth - left) / static_cast<double>(map.rows.size()), kWidestCell);
  const double bottom =
      kCellHeight * static_cast<double>(std::max<std::size_t>(map.columns.size(), 1));
  std::string out =
      fmt::format(R"(<svg viewBox="0 0 {} {:.0f}" role="img" aria-label="Map of the model">)",
                  kWidth, bottom + 22 + widestOf(map.rows) / 2);
  out += labelsOf(map, left, width, bottom);
  for (const ModelMap::Cell& cell : map.cells) {
    const std::size_t tensor = std::ranges::min(cell.tensors, {}, sqnrOf);
    const bool whole = cell.column == ModelMap::kWholeRow;
    std::string tip = outcome.model.tensors()[tensor].name + '\n' + textOf(sqnrOf(tensor));
    if (cell.tensors.size() > 1) tip += fmt::format(", the worst of {}", cell.tensors.size());
    out += fmt::format(
        R"(<a href="#{}" tabindex="-1"><rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" )"
        R"(rx="2" fill="{}"><title>{}</title></rect></a>)",
        anchorOf(tensor), left + cell.row * width, whole ? 0 : cell.column * kCellHeight, width - 1,
        (whole ? bottom : kCellHeight) - 1, cssColor(colors.of(sqnrOf(tensor))), escaped(tip));
  }
  std::string stops;
  for (const int color : kViridis) stops += ',' + cssColor(color);
  out += fmt::format(R"(</svg><p class="legend"><span>{} or {} )"
                     R"~(<i class="ramp" style="background:linear-gradient(90deg{})"></i> )~"
                     "{}</span></p>",
                     textOf(colors.bestDb), byKl ? "less" : "more", stops, textOf(colors.worstDb));
  return figure("Depth and role",
                byKl ? "The brighter, the more of the predicted KL divergence."
                     : "The brighter, the more error.",
                out);
}

}  // namespace quantscope::html
