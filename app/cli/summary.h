#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cli/json_output.h"

namespace quantscope::cli {

/// Its path, or for the sample its title and that it is synthetic.
std::string describeModel(const PreparedModel& model);

/// With two decimals, or "exact" where there is no error.
std::string formatSqnr(std::optional<double> decibels);

/// A few lines on the whole model, and then `more`, each a label and its text.
void printSummary(const Outcome& outcome, const std::vector<std::vector<std::string>>& more = {});

/// Sends the tensors' warnings to standard error.
void reportWarnings(const PreparedModel& model, std::span<const ResultPointer> results);

/// Warns of each rule that decides no tensor, as where earlier rules take all that it matches.
void reportIdleRules(const PreparedModel& model, const Recipe& recipe);

}  // namespace quantscope::cli
