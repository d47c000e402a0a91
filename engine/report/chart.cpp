#include "engine/report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/report/markup.h"

namespace quantscope::html {
namespace {

constexpr double kLeft = 54;
constexpr double kRight = 22;
constexpr double kTop = 10;
constexpr double kBottom = 40;

/// The next of 1, 2 and 5 times a power of ten.
double roundStep(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

std::vector<double> multiplesWithin(double low, double high, double step) {
  constexpr int kMost = 50;
  std::vector<double> values;
  const double first = std::ceil(low / step);
  for (int i = 0; i < kMost && (first + i) * step <= high; ++i)
    values.push_back((first + i) * step);
  return values;
}

std::string tickText(const Axis& axis, double value) {
  constexpr int kDigits = 5;  // Ticks are round, but on a short axis only the last digit differs.
  return axis.wholeNumbers ? fmt::format("{:.0f}", std::abs(value)) : number(value, kDigits);
}

}  // namespace

std::vector<double> Axis::ticks(int count) const {
  if (!(high > low) || !std::isfinite(high - low)) return {};
  const double decades = logarithmic ? std::log10(high / low) : 0;
  if (decades < 1) {
    const double step = roundStep((high - low) / (logarithmic ? count / 2.0 : count));
    return multiplesWithin(low, high, wholeNumbers ? std::max(step, 1.0) : step);
  }
  std::vector<double> values;
  for (const double exponent :
       multiplesWithin(std::log10(low) - 1, std::log10(high), std::ceil(decades / count))) {
    for (const double factor : {1, 3}) {
      const double value = factor * std::pow(10, exponent);
      if (value >= low && value <= high && (factor == 1 || 2 * decades <= count)) {
        values.push_back(value);
      }
    }
  }
  return values;
}

double Axis::share(double value) const {
  const double part =
      logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  return std::isnan(part) ? 0 : std::clamp(part, 0.0, 1.0);
}

Chart::Chart(int width, int height, Axis x, Axis y)
    : width_(width), height_(height), x_(std::move(x)), y_(std::move(y)) {}

double Chart::across(double x) const { return std::lerp(kLeft, width_ - kRight, x_.share(x)); }

double Chart::down(double y) const { return std::lerp(height_ - kBottom, kTop, y_.share(y)); }

void Chart::addBar(double from, double to, double height, std::string_view look,
                   std::string_view tip) {
  // However rare its values are, a bar that has any stays visible.
  const double size = std::max(height_ - kBottom - down(height), 1.0);
  const double width = across(to) - across(from);
  marks_ += fmt::format(
      R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{}</title></rect>)",
      look, across(from), height_ - kBottom - size, width > 4 ? width - 1 : width, size,
      escaped(tip));
}

void Chart::addDot(double x, double y, std::string_view look, std::string_view tip,
                   std::string_view anchor) {
  const std::string dot = fmt::format(
      R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="3.5"><title>{}</title></circle>)", look,
      across(x), down(y), escaped(tip));
  marks_ +=
      anchor.empty() ? dot : fmt::format(R"(<a href="#{}" tabindex="-1">{}</a>)", anchor, dot);
}

void Chart::addLine(const std::vector<std::pair<double, double>>& points, std::string_view look) {
  marks_ += fmt::format(R"(<polyline class="{}" points=")", look);
  for (const auto& [x, y] : points) marks_ += fmt::format("{:.1f},{:.1f} ", across(x), down(y));
  marks_ += "\"/>";
}

void Chart::addText(double x, double y, std::string_view text) {
  const bool onTheRight = x_.share(x) > 0.6;
  marks_ += fmt::format(R"(<text class="mark" x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)",
                        across(x) + (onTheRight ? 4 : -4), down(y) + 17,
                        onTheRight ? "end" : "start", escaped(text));
}

void Chart::addTextBefore(double x, double y, std::string_view text) {
  marks_ += fmt::format(R"(<text class="mark" x="{:.1f}" y="{:.1f}" text-anchor="end">{}</text>)",
                        across(x) - 4, down(y) + 16, escaped(text));
}

std::string Chart::svg(std::string_view description) const {
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", width_,
                     height_, escaped(description), drawing());
}

std::string Chart::drawing() const {
  const double right = width_ - kRight;
  const double bottom = height_ - kBottom;
  std::string out;
  for (const double tick : y_.ticks(height_ / 34)) {
    out += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)"
                       R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                       kLeft, down(tick), right, kLeft - 6, down(tick) + 4, tickText(y_, tick));
  }
  for (const double tick : x_.ticks(width_ / 70)) {
    out += fmt::format(R"(<path class="axis" d="M{0:.1f} {1}v4"/>)"
                       R"(<text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
                       across(tick), bottom, bottom + 17, tickText(x_, tick));
  }
  out += fmt::format(R"(<path class="axis" d="M{} {}H{}"/>)", kLeft, bottom, right);
  out += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", (kLeft + right) / 2,
                     height_ - 5, escaped(x_.label));
  out += fmt::format(
      R"~(<text transform="translate(12 {}) rotate(-90)" text-anchor="middle">{}</text>)~",
      (kTop + bottom) / 2, escaped(y_.label));
  return out + marks_;
}

}  // namespace quantscope::html
