#pragma once

#include <QString>
#include <cmath>
#include <optional>

#include "engine/analysis/metrics.h"
#include "widgets/common/wording.h"

// How every view marks a figure that rests on a sample.

namespace quantscope {

inline constexpr auto kAbout = "≈";

/// Nothing where a sample cannot tell, as of the largest error.
inline std::optional<double> figureOf(const Metric& metric, const Measurements& measured,
                                      bool sampled) {
  return sampled && metric.ofOneWeight ? std::nullopt : metric.of(measured);
}

/// As Metric::format without the last digit, which an estimate does not know.
inline QString roughText(const Metric& metric, double value) {
  using enum Metric::Unit;
  if (metric.unit == Decibels && std::isfinite(value))
    return QString::number(value, 'f', 1) + " dB";
  if (metric.unit == Number) return QString::number(value, 'g', 2);
  if (metric.unit == Percent && value < 0.995) return QString::number(100 * value, 'g', 2) + '%';
  return toQString(metric.format(value));
}

inline QString figureText(const Metric& metric, std::optional<double> value, bool sampled) {
  return value && sampled ? kAbout + roughText(metric, *value) : toQString(metric.format(value));
}

inline QString changeText(const Metric& metric, double change, bool sampled) {
  if (!sampled || change == 0 || std::isinf(change)) return changeText(metric, change);
  return kAbout + QString(change > 0 ? " +" : " −") + roughText(metric, std::abs(change));
}

}  // namespace quantscope
