#pragma once

#include "engine/analysis/fixed_results.h"
#include "engine/report/outcome.h"

/// The report's tables, each a card.
namespace quantscope::html {

void writeTensorTable(const Outcome& outcome, const TextSink& sink);
void writeUnmatchedTable(std::span<const Unmatched> unmatched, const TextSink& sink);
void writeRecipeTable(const Recipe& recipe, const TextSink& sink);

}  // namespace quantscope::html
