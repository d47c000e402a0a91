#include "engine/architecture/module_path.h"
#include "engine/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

namespace quantscope {
namespace {

using PathParts = std::vector<std::string_view>;

class PathPattern {
 public:
  explicit PathPattern(std::string_view text)
      : anchored_(text.starts_with('^')), parts_(partsOf(text.substr(anchored_ ? 1 : 0), ".")) {}

  std::size_t size() const { return parts_.size(); }

  bool matchesAt(const PathParts& path, std::size_t start) const {
    const auto fits = [](std::string_view own, std::string_view part) {
      return own == "#" ? isNumber(part) : own == part;
    };
    return (!anchored_ || start == 0) && start + size() <= path.size() &&
           std::ranges::equal(parts_, std::span(path).subspan(start, size()), fits);
  }

  std::optional<std::size_t> findIn(const PathParts& path) const {
    for (std::size_t start = 0; start < path.size(); ++start) {
      if (matchesAt(path, start)) return start;
    }
    return std::nullopt;
  }

 private:
  bool anchored_;
  PathParts parts_;
};

/// `path` with `replacement` in place of `count` parts from `start` on.
std::string spliced(const PathParts& path, std::size_t start, std::size_t count,
                    std::string_view replacement) {
  const std::span old = std::span(path).subspan(start, count);
  PathParts parts(path.begin(), path.begin() + static_cast<std::ptrdiff_t>(start));
  auto number = old.begin();
  for (const std::string_view part : partsOf(replacement, ".")) {
    if (part == "#") number = std::find_if(number, old.end(), isNumber);
    parts.push_back(part == "#" && number != old.end() ? *number++ : part);
  }
  parts.insert(parts.end(), path.begin() + static_cast<std::ptrdiff_t>(start + count), path.end());
  return fmt::to_string(fmt::join(parts, "."));
}

}  // namespace

bool isNumber(std::string_view part) {
  return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string_view moduleOf(std::string_view tensor) {
  constexpr std::string_view kWeight = ".weight";
  return tensor.ends_with(kWeight) ? tensor.substr(0, tensor.size() - kWeight.size()) : tensor;
}

bool endsInAny(std::string_view path, std::string_view patterns) {
  if (patterns.empty()) return false;
  const PathParts parts = partsOf(path, ".");
  return std::ranges::any_of(partsOf(patterns, " "), [&](std::string_view text) {
    const PathPattern pattern(text);
    return pattern.size() <= parts.size() &&
           pattern.matchesAt(parts, parts.size() - pattern.size());
  });
}

bool holdsAny(std::string_view path, std::string_view patterns) {
  const PathParts parts = partsOf(path, ".");
  return std::ranges::any_of(partsOf(patterns, " "), [&](std::string_view text) {
    return PathPattern(text).findIn(parts).has_value();
  });
}

std::vector<std::string> renamed(std::string_view path, std::string_view rules) {
  std::vector paths{std::string(path)};
  for (const std::string_view rule : partsOf(rules, " ")) {
    const PathPattern pattern(rule.substr(0, rule.find('>')));
    for (std::string& old : std::exchange(paths, {})) {
      const PathParts parts = partsOf(old, ".");
      const std::optional<std::size_t> start = pattern.findIn(parts);
      if (!start) {
        paths.push_back(std::move(old));
        continue;
      }
      for (const std::string_view replacement : partsOf(rule.substr(rule.find('>') + 1), ",")) {
        paths.push_back(spliced(parts, *start, pattern.size(), replacement));
      }
    }
  }
  return paths;
}

}  // namespace quantscope
