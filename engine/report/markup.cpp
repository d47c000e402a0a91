#include "engine/report/markup.h"

#include <fmt/core.h>

#include "engine/text.h"

namespace quantscope::html {

std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string safe;
  for (const char& c : printable(text, true)) {
    const std::size_t special = kSpecial.find(c);
    safe += special == std::string_view::npos ? std::string_view(&c, 1) : kEntities[special];
  }
  return safe;
}

std::string anchorOf(std::size_t tensor) { return fmt::format("t{}", tensor); }

std::string number(double value, int digits) {
  const std::string text = fmt::format("{:.{}g}", value == 0 ? 0.0 : value, digits);
  return text.starts_with('-') ? "−" + text.substr(1) : text;
}

}  // namespace quantscope::html
