#pragma once

#include <string>
#include <string_view>

namespace quantscope {

/// One word for a shell, on one line, whatever characters it holds.
std::string shellQuoted(std::string_view word);

}  // namespace quantscope
