#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <utility>

#include "kernels/schemes/scheme.h"

namespace quantscope {
namespace {

constexpr Grouping kNamedGroupings[] = {Grouping::Row, Grouping::Tensor, Grouping::Tile};
constexpr ScaleType kScaleTypes[] = {ScaleType::F32,  ScaleType::F16,  ScaleType::BF16,
                                     ScaleType::E4M4, ScaleType::E4M3, ScaleType::E8M0};

bool isDigit(char letter) { return letter >= '0' && letter <= '9'; }

/// Lower case, without spaces. A space between digits stays: "b1 28" is no block of 128.
std::string tidied(std::string_view text) {
  std::string tidy;
  bool gap = false;
  for (const char letter : text) {
    if (std::string_view(" \t\r\n").find(letter) != std::string_view::npos) {
      gap = true;
      continue;
    }
    if (gap && isDigit(letter) && !tidy.empty() && isDigit(tidy.back())) tidy += ' ';
    gap = false;
    tidy += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return tidy;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  for (std::size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    words.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  words.push_back(text);
  return words;
}

/// Edit distance, in which a digit close to the typed one counts less, so that int9 finds int8.
int distance(std::string_view typed, std::string_view name) {
  constexpr int kEdit = 10;
  std::vector<int> row(name.size() + 1);
  for (std::size_t j = 0; j < row.size(); ++j) row[j] = kEdit * static_cast<int>(j);
  for (const char letter : typed.substr(0, 64)) {
    int diagonal = row[0];
    row[0] += kEdit;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const char other = name[j - 1];
      int change = letter == other ? 0 : kEdit;
      if (isDigit(letter) && isDigit(other)) change = std::abs(letter - other);
      diagonal =
          std::exchange(row[j], std::min({diagonal + change, row[j] + kEdit, row[j - 1] + kEdit}));
    }
  }
  return row.back();
}

Scheme schemeNamed(std::string_view name) {
  if (name.empty()) throw SchemeError("a scheme starts with its name, as in int4:b64");
  std::vector<std::string_view> names;
  for (const SchemeType& type : schemeTable()) {
    if (type.name == name) return defaultScheme(type);
    names.emplace_back(type.name);
  }
  for (const SchemeAlias& alias : schemeAliases()) {
    if (alias.name == name) return parseScheme(alias.scheme);
    names.push_back(alias.name);
  }
  const auto nearest = std::ranges::min_element(names, {}, [&](std::string_view other) {
    return std::pair(!other.starts_with(name), distance(name, other));
  });
  throw SchemeError(fmt::format("there is no scheme '{}'; the nearest is {}", name, *nearest));
}

template <typename T>
std::string listed(const std::vector<T>& choices) {
  std::string list;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (i > 0) list += i + 1 == choices.size() ? " or " : ", ";
    list += toString(choices[i]);
  }
  return list;
}

std::string optionsOf(const SchemeType& type) {
  std::string list;
  for (const Grouping grouping : type.groupings) {
    list.append(grouping == Grouping::Block ? "bN" : toString(grouping)).append(", ");
  }
  for (const Flag flag : type.flags) list.append(toString(flag)).append(", ");
  if (type.takesCodebook) list += "levels=A,B,..., ";
  return type.scales.front() == ScaleType::None ? "none" : list + "scale=TYPE";
}

/// The one of `choices` that is spelt `word`, or null.
template <typename T, std::size_t kCount>
const T* choiceSpelt(std::string_view word, const T (&choices)[kCount]) {
  const T* found = std::ranges::find(choices, word, [](T choice) { return toString(choice); });
  return found == std::end(choices) ? nullptr : found;
}

std::vector<float> parseLevels(std::string_view list) {
  std::vector<float> levels;
  for (const std::string_view word : split(list, ',')) {
    const auto read =
        std::from_chars(word.data(), word.data() + word.size(), levels.emplace_back());
    if (read.ec != std::errc() || read.ptr != word.data() + word.size()) {
      throw SchemeError(fmt::format("the level '{}' is not a number", word));
    }
  }
  return levels;
}

/// Applies options one by one, and refuses two that contradict each other.
Scheme withOptions(Scheme scheme, std::span<const std::string_view> options) {
  const SchemeType& type = *scheme.type;
  std::string_view groupingOption;
  std::string_view scaleOption;
  std::string_view levelsOption;
  for (const std::string_view option : options) {
    const auto claim = [&](std::string_view& earlier) {
      if (!earlier.empty() && earlier != option) {
        throw SchemeError(fmt::format("'{}' contradicts '{}'; give one of them", option, earlier));
      }
      earlier = option;
    };
    const std::string_view value = option.substr(option.find('=') + 1);
    if (const Flag* flag = choiceSpelt(option, kFlags)) {
      scheme.set(*flag, true);
    } else if (const Grouping* grouping = choiceSpelt(option, kNamedGroupings)) {
      claim(groupingOption);
      scheme.grouping = *grouping;
      scheme.blockSize = 0;
    } else if (option.size() > 1 && option[0] == 'b' &&
               std::ranges::all_of(option.substr(1), isDigit)) {
      claim(groupingOption);
      int size = INT_MAX;  // Stays if the number is too long.
      std::from_chars(option.data() + 1, option.data() + option.size(), size);
      scheme.grouping = Grouping::Block;
      scheme.blockSize = std::max(size, 1);
    } else if (option.starts_with("scale=")) {
      claim(scaleOption);
      const ScaleType* scale = choiceSpelt(value, kScaleTypes);
      if (scale == nullptr) {
        throw SchemeError(fmt::format("there is no scale type '{}'; {} takes {}", value, type.name,
                                      listed(type.scales)));
      }
      scheme.scale = *scale;
    } else if (option.starts_with("levels=")) {
      claim(levelsOption);
      scheme.codebook = parseLevels(value);
    } else {
      throw SchemeError(
          fmt::format("{} has no option '{}'; it takes {}", type.name, option, optionsOf(type)));
    }
  }
  return scheme;
}

std::string whyNot(const Scheme& wanted, const Scheme& nearest) {
  const SchemeType& type = *wanted.type;
  if (wanted.grouping != nearest.grouping) {
    if (nearest.scale == ScaleType::None) return fmt::format("{} has no scale", type.name);
    return fmt::format("{} has a scale per {}, not per {}", type.name, listed(type.groupings),
                       toString(wanted.grouping));
  }
  if (wanted.blockSize != nearest.blockSize) {
    if (type.block.smallest == type.block.largest || nearest.has(Flag::Tiled)) {
      return fmt::format("{}{} has blocks of {} only", type.name,
                         nearest.has(Flag::Tiled) ? ":tiled" : "", type.block.preferred);
    }
    if (type.block.powersOfTwo) {
      return fmt::format("{}'s block size is a power of two from {} to {}", type.name,
                         type.block.smallest, type.block.largest);
    }
    return fmt::format("{}'s block size is a multiple of {} from {} to {}", type.name,
                       type.block.step, type.block.smallest, type.block.largest);
  }
  if (wanted.codebook != nearest.codebook) {
    if (!type.takesCodebook) return fmt::format("{}'s levels are fixed", type.name);
    if (wanted.has(Flag::Fit)) return "'fit' makes its own levels";
    return fmt::format("{} takes {} different levels from -1 to 1", type.name, 1 << type.bits);
  }
  if (wanted.scale != nearest.scale) {
    if (nearest.has(Flag::Nested)) return "nested scales have their own type";
    if (nearest.scale == ScaleType::None) return fmt::format("{} has no scale", type.name);
    return fmt::format("{} stores its scales as {}", type.name, listed(type.scales));
  }
  const auto* flag = std::find_if(std::begin(kFlags), std::end(kFlags),
                                  [&](Flag each) { return wanted.has(each) != nearest.has(each); });
  return fmt::format("{} has no '{}' form", type.name, toString(*flag));
}

}  // namespace

Scheme parseScheme(std::string_view text) {
  const std::string tidy = tidied(text);
  const std::vector<std::string_view> words = split(tidy, ':');
  const Scheme wanted = withOptions(schemeNamed(words.front()), std::span(words).subspan(1));
  Scheme nearest = nearestScheme(wanted);
  if (nearest == wanted) return nearest;
  throw SchemeError(fmt::format("'{}' cannot exist: {}; the nearest is {}", tidy,
                                whyNot(wanted, nearest), toString(nearest)));
}

}  // namespace quantscope
