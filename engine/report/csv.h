#pragma once

#include <string>
#include <string_view>

#include "engine/report/outcome.h"

namespace quantscope {

/// Printable text that no spreadsheet takes for a formula: where one could start, an apostrophe
/// goes first.
std::string spreadsheetText(std::string_view text);

/// A heading, then a line for each tensor. The columns are named as the keys of the JSON are.
void writeResultsCsv(const Outcome& outcome, const TextSink& sink);

}  // namespace quantscope
