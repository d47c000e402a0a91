#include "engine/report/markup.h"

#include <fmt/core.h>

#include "engine/text.h"

namespace quantscope::html {

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : printable(text, true)) {
    switch (c) {
      case '&':
        safe += "&amp;";
        break;
      case '<':
        safe += "&lt;";
        break;
      case '>':
        safe += "&gt;";
        break;
      case '"':
        safe += "&quot;";
        break;
      case '\'':
        safe += "&#39;";
        break;
      default:
        safe += c;
    }
  }
  return safe;
}

std::string anchorOf(std::size_t tensor) { return fmt::format("t{}", tensor); }

std::string number(double value) {
  const std::string text = fmt::format("{:.3g}", value == 0 ? 0.0 : value);
  return text.starts_with('-') ? "−" + text.substr(1) : text;
}

}  // namespace quantscope::html
