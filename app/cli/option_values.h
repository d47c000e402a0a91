#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data_type.h"
#include "engine/text.h"

namespace quantscope::cli {

/// Throws UsageError: OPTION takes WANTED, not 'VALUE'.
[[noreturn]] void reject(const std::string& option, const std::string& value,
                         const std::string& wanted);

/// Nothing unless the whole text is a number that is not negative.
template <typename Number>
std::optional<Number> numberOf(std::string_view text) {
  const std::optional<Number> number = parseNumber<Number>(text);
  return number >= 0 ? number : std::nullopt;
}

/// Whether it is the second of two words. Throws UsageError.
bool parseEither(const std::string& option, const std::string& text, const std::string& first,
                 const std::string& second);

/// The target's own spelling of its name. Throws UsageError.
std::string parseTarget(const std::string& option, const std::string& text);

/// The value of --dtype. Throws UsageError.
DataType parseFloatType(const std::string& text);

/// The names of a table's rows, for Declarer::suggest.
template <typename Rows>
std::vector<std::string> namesOfRows(const Rows& rows) {
  std::vector<std::string> names;
  names.reserve(rows.size());
  for (const auto& row : rows) names.emplace_back(row.name);
  return names;
}

/// Of all schemes and aliases.
std::vector<std::string> schemeNames();

}  // namespace quantscope::cli
