#pragma once

#include <string>

namespace quantscope {

/// Matches as a shell does, byte by byte, except that `*` and `?` also match a slash.
bool globMatches(const std::string& pattern, const std::string& name);

}  // namespace quantscope
