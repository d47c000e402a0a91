#pragma once

#include "app/cli/options.h"

namespace quantscope::cli {

void runInfo(const Options& options);
void runSchemes(const Options& options);
void runAnalyze(const Options& options);
void runBytes(const Options& options);
void runExport(const Options& options);
void runDecode(const Options& options);

}  // namespace quantscope::cli
