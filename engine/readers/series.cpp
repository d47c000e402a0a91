#include "engine/readers/series.h"

#include <fmt/core.h>

#include <filesystem>
#include <string_view>

#include "engine/text.h"

namespace quantscope {

std::string Series::member(int number) const {
  return fmt::format("{}-{:05}-of-{:05}{}", prefix, number, count, extension);
}

std::optional<Series> seriesOf(const std::string& name) {
  constexpr std::size_t kDigits = 5;
  constexpr std::size_t kNumbering = std::string_view("-00001-of-00002").size();
  const std::string stem = std::filesystem::path(name).stem();
  if (stem.size() < kNumbering) return std::nullopt;
  Series series{stem.substr(0, stem.size() - kNumbering), name.substr(stem.size())};
  const int number = parseNumber<int>(stem.substr(series.prefix.size() + 1, kDigits)).value_or(0);
  series.count = parseNumber<int>(stem.substr(stem.size() - kDigits)).value_or(0);
  if (number < 1 || number > series.count || series.member(number) != name) return std::nullopt;
  return series;
}

}  // namespace quantscope
