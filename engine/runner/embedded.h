#pragma once

#include <string_view>

/// Files of resources/runner/ that are built into the program, so that they always match it.
namespace quantscope::embedded {

/// The Python sources, as a zip archive that Python can run.
std::string_view runner();

std::string_view requirements();
std::string_view evaluationText();

}  // namespace quantscope::embedded
