#pragma once

#include <QString>
#include <optional>

#include "engine/analysis/metrics.h"

// How every view marks a figure that rests on a sample.

namespace quantscope {

inline constexpr auto kAbout = "≈";

/// Nothing where a sample cannot tell, as of the largest error.
inline std::optional<double> figureOf(const Metric& metric, const Measurements& measured,
                                      bool sampled) {
  return sampled && metric.ofOneWeight ? std::nullopt : metric.of(measured);
}

/// As Metric::format, but an estimate is marked, and lacks the last digit, which it does not know.
inline QString figureText(const Metric& metric, std::optional<double> value, bool sampled) {
  if (!value || !sampled) return QString::fromStdString(metric.format(value));
  if (metric.unit == Metric::Unit::Decibels && std::isfinite(*value)) {
    return kAbout + QString::number(*value, 'f', 1) + " dB";
  }
  if (metric.unit == Metric::Unit::Number) return kAbout + QString::number(*value, 'g', 2);
  if (metric.unit == Metric::Unit::Percent && *value < 0.995) {
    return kAbout + QString::number(100 * *value, 'g', 2) + '%';
  }
  return kAbout + QString::fromStdString(metric.format(value));
}

}  // namespace quantscope
