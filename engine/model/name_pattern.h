#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace quantscope {

/// The name with a star for each part between dots that is a number.
inline std::string withoutNumbers(std::string_view name) {
  std::string pattern;
  while (!name.empty()) {
    const std::string_view part = name.substr(0, name.find('.'));
    const bool isNumber = !part.empty() && part.find_first_not_of("0123456789") == part.npos;
    pattern.append(isNumber ? "*" : part).append(name.substr(part.size(), 1));
    name.remove_prefix(std::min(name.size(), part.size() + 1));
  }
  return pattern;
}

}  // namespace quantscope
