#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "engine/analysis/quantizer.h"

namespace quantscope {

class OutputFile;
struct Metric;

/// A finished analysis, as it is printed, saved and reported.
struct Outcome {
  const PreparedModel& model;
  DeviceInfo device;
  std::span<const ResultPointer> results;  ///< One for each tensor.
  const Totals& totals;
};

/// Takes a long text piece by piece.
using TextSink = std::function<void(std::string_view)>;

/// Where the results come from, which for a saved analysis is not the device at hand.
DeviceInfo deviceOf(const Outcome& outcome);

/// What follows a metric's total, as "over the quantized tensors" or "in lm_head.weight".
std::string detailOfTotal(const Metric& metric, const Outcome& outcome);

/// Says that some errors come from a preview. Empty if none do.
std::string describeEstimates(const Totals& totals);

/// Writes what `compose` sends, and commits the file. Throws FileError.
void writeText(OutputFile& file, const std::function<void(const TextSink&)>& compose);

/// A model's notices, which name its files without their folders.
std::vector<std::string> sharedNotices(const PreparedModel& model);

}  // namespace quantscope
