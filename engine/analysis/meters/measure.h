#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/analysis/results.h"

namespace quantscope {

class PreparedModel;

/// The error that the planner, the findings and the map rank tensors by.
enum class Measure { Weight, Weighted, Output, Divergence };

/// Whether any tensor has the calibration that the measure needs.
bool allows(const PreparedModel& model, Measure measure);

/// The most telling measure that a model allows.
Measure measureOf(const PreparedModel& model);

/// The most telling measure that an analysis has figures for.
Measure measureOf(const Totals& totals);

/// For JSON: "weight", "weighted", "output" or "divergence".
std::string_view toString(Measure measure);

/// As "importance-weighted error".
std::string_view titleOf(Measure measure);

/// What it means, and how little it proves of the quality of the model.
std::string describe(Measure measure);

/// Nothing for a kept tensor, or one without the calibration that the measure needs. A divergence
/// is absolute, so its signal is one nat, and its decibels are only a logarithmic scale.
std::optional<ErrorSums> errorBy(Measure measure, const TensorResult& result);

}  // namespace quantscope
