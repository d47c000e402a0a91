#pragma once

#include "engine/report/outcome.h"

namespace quantscope {

struct Sweep;

/// One HTML page with the figures, findings, plots and table. It has no script and loads nothing.
/// `sweep` may be null. The findings read weights, so it throws FileError or Cancelled.
void writeReport(const Outcome& outcome, const Recipe& recipe, const Sweep* sweep, Task& task,
                 const TextSink& sink);

}  // namespace quantscope
