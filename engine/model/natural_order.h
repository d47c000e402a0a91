#pragma once

#include <string_view>

namespace quantscope {

/// Orders UTF-8 names with runs of digits by their value: "layer.2" before "layer.10".
/// Only equal names tie.
bool naturalLess(std::string_view left, std::string_view right);

}  // namespace quantscope
