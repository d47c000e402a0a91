#pragma once

#include <string>
#include <string_view>

namespace quantscope {

/// The name with a star for each part between dots that is a number.
std::string withoutNumbers(std::string_view name);

}  // namespace quantscope
