#pragma once

#include <string>
#include <string_view>

namespace quantscope {

/// Says what a file that no reader knows seems to be, going by its first bytes, and what to do.
std::string diagnose(std::string_view head);

/// Whether a file with these first bytes holds a JSON object, in UTF-8 or UTF-16.
bool startsJsonObject(std::string_view head);

}  // namespace quantscope
