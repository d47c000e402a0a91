#include "engine/model/natural_order.h"

#include <algorithm>
#include <cstddef>

namespace quantscope {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }

/// Takes the leading digits off `text` and returns them without leading zeros.
std::string_view takeDigits(std::string_view& text) {
  const std::size_t length = std::ranges::find_if_not(text, isDigit) - text.begin();
  std::string_view number = text.substr(0, length);
  text.remove_prefix(length);
  number.remove_prefix(std::min(number.find_first_not_of('0'), length));
  return number;
}

}  // namespace

bool naturalLess(std::string_view left, std::string_view right) {
  std::string_view a = left;
  std::string_view b = right;
  while (!a.empty() && !b.empty()) {
    if (isDigit(a[0]) && isDigit(b[0])) {
      const std::string_view x = takeDigits(a);
      const std::string_view y = takeDigits(b);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else if (a[0] != b[0]) {
      return static_cast<unsigned char>(a[0]) < static_cast<unsigned char>(b[0]);
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  if (a.empty() != b.empty()) return a.empty();
  return left < right;  // They differ at most in leading zeros.
}

}  // namespace quantscope
