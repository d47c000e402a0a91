#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"

namespace quantscope {

/// One figure of error. Every view, and the saved analysis, loops over the table of these.
struct Metric {
  enum class Unit { Number, Decibels, Percent, Cosine };
  enum View : unsigned {
    kJson = 1,
    kCsv = 2,
    kInspector = 4,
    kTables = 8,     ///< All tables of tensors, and the summaries in the terminal and the report.
    kHeadline = 16,  ///< The summary bar, the group tree, and the comparison with setting A.
  };

  std::string key;    ///< In JSON and CSV. It is promised to users, like the order of the keys.
  std::string group;  ///< The JSON object that holds the key, if any.
  std::string title;
  std::string shortTitle;  ///< For the window's columns, where the title is too wide.
  std::string help;        ///< It starts with the formula.
  Unit unit = Unit::Number;
  unsigned views = kJson | kCsv | kInspector | kTables | kHeadline;
  bool ofOneWeight = false;  ///< The value is that of the weight at Statistics::maxErrorAt.
  bool addsUp = false;       ///< The total is the sum over the tensors, so that each has a share.
  std::function<std::optional<double>(const Measurements&)> of;

  /// Whether a model can have it. Null for a metric that every quantized tensor has.
  bool (*needs)(const PreparedModel&) = nullptr;

  /// Where it has sums of its own: their name in a saved analysis, and the member that holds them.
  std::string storedAs;
  std::variant<std::optional<ErrorSums> Measurements::*, std::optional<double> Measurements::*>
      sums;

  /// Nothing for a kept tensor.
  std::optional<double> ofTensor(const TensorResult& result) const;

  /// Nothing if no tensor is quantized, or a comparison could not measure them all.
  std::optional<double> ofTotal(const Totals& totals) const;

  /// From 0 to 1. Nothing unless the metric adds up, and to more than zero.
  std::optional<double> shareOf(const Measurements& part, const Totals& totals) const;

  /// Whether a table of these results, which may be null, has a column for it.
  bool isAmong(std::span<const ResultPointer> results) const;

  /// With its unit, or empty for nothing.
  std::string format(std::optional<double> value) const;

  /// A tensor's or a group's value, and its share if it has one, as "0.00123 (4.2%)".
  std::string formatWithShare(const Measurements& part, const Totals& totals) const;
};

/// Those with `needs` come last, from the least to the most telling.
const std::vector<Metric>& metricTable();
std::vector<const Metric*> metricsIn(Metric::View view);

/// The main figure. It is infinite where there is no error.
const Metric& sqnrMetric();

const Metric& predictedKlMetric();

/// A part of one, as "4.2%".
std::string formatShare(double share);

/// The headlines that there is room for: of those with `needs`, only the last that `isKnown`.
std::vector<const Metric*> shownHeadlines(const std::function<bool(const Metric&)>& isKnown);

/// Calls `visit(name, member)` for each member of Measurements that a metric stores.
template <class Visitor>
void forEachStored(const Visitor& visit) {
  for (const Metric& metric : metricTable()) {
    if (metric.storedAs.empty()) continue;
    std::visit([&](auto member) { visit(metric.storedAs, member); }, metric.sums);
  }
}

/// False for a tensor whose calibration is only an estimate.
bool countsInTotals(const PreparedModel& model, const TensorResult& result);

/// Adds the stored sums of `result` to `total`, if it counts.
void addStored(Measurements& total, const PreparedModel& model, const TensorResult& result);

}  // namespace quantscope
