#pragma once

#include <cstddef>
#include <string>
#include <string_view>

/// The pieces that the report's HTML is made of.
namespace quantscope::html {

/// Any bytes as text, fit for an element's content and for an attribute in quotes. Whatever comes
/// from a file must pass through this.
std::string escaped(std::string_view text);

/// The identifier of a tensor's row in the table.
std::string anchorOf(std::size_t tensor);

/// With a true minus sign.
std::string number(double value, int digits = 3);

}  // namespace quantscope::html
