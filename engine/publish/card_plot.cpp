#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/publish/model_card.h"
#include "engine/report/chart.h"

namespace quantscope {
namespace {

constexpr int kPlotWidth = 720;
constexpr int kPlotHeight = 360;
constexpr int kPlotHeading = 24;
constexpr int kPlotIndent = 10;
constexpr int kWholeWidth = kPlotWidth + kPlotIndent;
constexpr int kWholeHeight = kPlotHeight + kPlotHeading + 4;

/// It brings its own background, since the page around it may be light or dark.
std::string backdropOf(const PlotColors& colors) {
  return fmt::format(
      R"(<style type="text/css">text{{fill:{1}}}.mark{{fill:{2}}}.grid{{stroke:{3}}})"
      ".axis{{stroke:{4}}}.file{{fill:{5}}}.curve{{fill:none;stroke:{5};stroke-width:1.5}}"
      ".plain{{fill:{0};stroke:{6};stroke-width:1.5}}</style>"
      R"(<rect width="{7}" height="{8}" rx="6" fill="{0}"/>)",
      colors.background, colors.text, colors.heading, colors.grid, colors.axis, colors.file,
      colors.plain, kWholeWidth, kWholeHeight);
}

bool canBePlotted(double divergence) { return divergence > 0 && std::isfinite(divergence); }

/// Figures for different texts do not compare.
std::vector<PublishedFile> filesScoredAlike(std::vector<PublishedFile> files) {
  std::erase_if(files,
                [](auto& one) { return !one.quality || !canBePlotted(one.quality->divergence); });
  if (files.empty()) return files;
  const std::string commonest =
      std::ranges::max(files, {}, [&](const PublishedFile& one) {
        return std::ranges::count(files, one.scoring, &PublishedFile::scoring);
      }).scoring;
  std::erase_if(files, [&](auto& one) { return one.scoring != commonest; });
  return files;
}

std::string legendOfRounding() {
  return fmt::format(
      R"(<circle class="file" cx="{0}" cy="14" r="3.5"/><text x="{1}" y="18">The file</text>)"
      R"(<circle class="plain" cx="{2}" cy="14" r="3.5"/>)"
      R"(<text x="{3}" y="18">Without error feedback</text>)",
      kPlotWidth - 250, kPlotWidth - 240, kPlotWidth - 172, kPlotWidth - 162);
}

}  // namespace

std::string plotOf(const std::vector<PublishedFile>& all) {
  const std::vector<PublishedFile> files = filesScoredAlike(all);
  if (files.empty()) return {};
  const auto [unit, unitName] = files.back().bytes >= (1 << 30)   ? std::pair(0x1p30, "GiB")
                                : files.back().bytes >= (1 << 20) ? std::pair(0x1p20, "MiB")
                                                                  : std::pair(0x1p10, "KiB");
  std::vector<std::pair<double, double>> curve;
  std::vector<std::pair<double, double>> plain;
  std::vector<double> divergences;
  for (const PublishedFile& file : files) {
    const double size = static_cast<double>(file.bytes) / unit;
    curve.emplace_back(size, divergences.emplace_back(file.quality->divergence));
    if (canBePlotted(file.plainDivergence.value_or(0))) {
      plain.emplace_back(size, divergences.emplace_back(*file.plainDivergence));
    }
  }
  const double margin =
      0.2 * std::max(curve.back().first - curve.front().first, curve.back().first / 10);
  const auto [least, most] = std::ranges::minmax(divergences);
  const std::string figure =
      files.front().quality->figure == Figure::Kl ? "KL divergence" : "1 − cosine";
  html::Chart chart(kPlotWidth, kPlotHeight,
                    {std::max(0.0, curve.front().first - margin), curve.back().first + margin,
                     fmt::format("Size in {}", unitName)},
                    {least / 2, most * 2, "", true});
  chart.addLine(curve, "curve");
  for (const auto& [size, divergence] : plain) chart.addDot(size, divergence, "plain", {});
  for (std::size_t i = 0; i < files.size(); ++i) {
    chart.addDot(curve[i].first, curve[i].second, "file", files[i].name);
    chart.addTextBefore(curve[i].first, curve[i].second, files[i].label);
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
      R"( font-family="sans-serif" font-size="13">{2})"
      R"(<text class="mark" x="{3}" y="18">{4} from the original: lower is better</text>{5})"
      R"~(<g transform="translate({3} {6})">{7}</g></svg>)~"
      "\n",
      kWholeWidth, kWholeHeight, backdropOf({}), kPlotIndent, figure,
      plain.empty() ? "" : legendOfRounding(), kPlotHeading, chart.drawing());
}

std::string recoloredPlot(std::string plot, const PlotColors& colors) {
  const std::string usual = backdropOf({});
  const std::size_t at = plot.find(usual);
  return at == std::string::npos ? plot : plot.replace(at, usual.size(), backdropOf(colors));
}

}  // namespace quantscope
