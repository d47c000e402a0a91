#pragma once

#include <span>
#include <string>
#include <string_view>

#include "app/cli/options.h"
#include "engine/report/outcome.h"

namespace quantscope::cli {

// The keys are promised to users: add to them, but never rename or remove one.

void printInfoJson(const PreparedModel& model);
void printSchemesJson();

void printOutcomeJson(const Outcome& outcome, const Options& options);
void printExportJson(const Outcome& outcome, const Options& options, const ExportPlan& plan,
                     bool dryRun);
void printDecodedJson(const Options& options, DataType type, std::int64_t fileBytes,
                      const std::vector<std::string>& warnings);

/// A JSON string of ASCII characters, with its quotes.
std::string jsonString(std::string_view text);

}  // namespace quantscope::cli
