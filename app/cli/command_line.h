#pragma once

#include <optional>

#include "app/cli/options.h"

namespace quantscope::cli {

/// Nothing if it has answered --help or --version itself. Throws UsageError.
std::optional<Options> parseCommandLine(int argc, const char* const* argv);

}  // namespace quantscope::cli
