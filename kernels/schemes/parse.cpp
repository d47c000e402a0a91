#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <utility>

#include "kernels/schemes/scheme.h"

namespace quantscope {
namespace {

constexpr Grouping kNamedGroupings[] = {Grouping::Row, Grouping::Tensor};
constexpr ScaleType kScaleTypes[] = {ScaleType::F32, ScaleType::F16, ScaleType::BF16,
                                     ScaleType::E4M4};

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

const SchemeType& typeNamed(std::string_view name) {
  if (name.empty()) throw SchemeError("a scheme starts with its name, as in int4:b64");
  const auto table = schemeTable();
  const SchemeType& nearest =
      *std::min_element(table.begin(), table.end(), [&](const auto& a, const auto& b) {
        return distance(name, a.name) < distance(name, b.name);
      });
  if (nearest.name == name) return nearest;
  throw SchemeError(fmt::format("there is no scheme '{}'; the nearest is {}", name, nearest.name));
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
  return list + "scale=TYPE";
}

/// Applies options one by one, and refuses two that contradict each other.
class OptionReader {
 public:
  explicit OptionReader(const Scheme& scheme) : scheme_(scheme) {}

  const Scheme& scheme() const { return scheme_; }

  void read(std::string_view option) {
    if (readGrouping(option) || readScale(option) || readFlag(option)) return;
    throw SchemeError(fmt::format("{} has no option '{}'; it takes {}", scheme_.type->name, option,
                                  optionsOf(*scheme_.type)));
  }

 private:
  static void claim(std::string_view& earlier, std::string_view option) {
    if (!earlier.empty() && earlier != option) {
      throw SchemeError(fmt::format("'{}' contradicts '{}'; give one of them", option, earlier));
    }
    earlier = option;
  }

  bool readGrouping(std::string_view option) {
    for (const Grouping grouping : kNamedGroupings) {
      if (option != toString(grouping)) continue;
      claim(grouping_, option);
      scheme_.grouping = grouping;
      scheme_.blockSize = 0;
      return true;
    }
    if (option.size() < 2 || option[0] != 'b' ||
        !std::all_of(option.begin() + 1, option.end(), isDigit)) {
      return false;
    }
    claim(grouping_, option);
    int size = INT_MAX;  // Stays if the number is too long.
    std::from_chars(option.data() + 1, option.data() + option.size(), size);
    scheme_.grouping = Grouping::Block;
    scheme_.blockSize = std::max(size, 1);
    return true;
  }

  bool readScale(std::string_view option) {
    constexpr std::string_view kPrefix = "scale=";
    if (!option.starts_with(kPrefix)) return false;
    claim(scale_, option);
    for (const ScaleType scale : kScaleTypes) {
      if (option.substr(kPrefix.size()) != toString(scale)) continue;
      scheme_.scale = scale;
      return true;
    }
    throw SchemeError(fmt::format("there is no scale type '{}'; {} takes {}",
                                  option.substr(kPrefix.size()), scheme_.type->name,
                                  listed(scheme_.type->scales)));
  }

  bool readFlag(std::string_view option) {
    for (const Flag flag : kFlags) {
      if (option != toString(flag)) continue;
      scheme_.set(flag, true);
      return true;
    }
    return false;
  }

  Scheme scheme_;
  std::string_view grouping_;
  std::string_view scale_;
};

std::string whyNot(const Scheme& wanted, const Scheme& nearest) {
  const SchemeType& type = *wanted.type;
  if (wanted.grouping != nearest.grouping) {
    return fmt::format("{} has a scale per {}, not per {}", type.name, listed(type.groupings),
                       toString(wanted.grouping));
  }
  if (wanted.blockSize != nearest.blockSize) {
    return fmt::format("{}'s block size is a multiple of {} from {} to {}", type.name,
                       type.block.step, type.block.smallest, type.block.largest);
  }
  if (wanted.scale != nearest.scale) {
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
  OptionReader reader(defaultScheme(typeNamed(words.front())));
  for (std::size_t i = 1; i < words.size(); ++i) reader.read(words[i]);

  const Scheme nearest = nearestScheme(reader.scheme());
  if (nearest == reader.scheme()) return nearest;
  throw SchemeError(fmt::format("'{}' cannot exist: {}; the nearest is {}", tidy,
                                whyNot(reader.scheme(), nearest), toString(nearest)));
}

}  // namespace quantscope
