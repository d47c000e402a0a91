#pragma once

#include <optional>

#include "app/cli/options.h"

namespace quantscope::cli {

/// Nothing if it has answered --help, --version or a shell's --complete itself. Throws UsageError.
std::optional<Options> parseCommandLine(int argc, const char* const* argv);

}  // namespace quantscope::cli
