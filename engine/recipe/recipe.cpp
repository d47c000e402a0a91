#include "engine/recipe/recipe.h"

#include <algorithm>

#include "engine/platform/glob.h"
#include "engine/recipe/codebook_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

bool isWildcard(char c) { return c == '*' || c == '?' || c == '['; }
bool isSpecial(char c) { return isWildcard(c) || c == '\\'; }

/// Takes the option `codebook=FILE` out of a scheme's text, and returns the file as it was typed.
std::optional<std::string> extractCodebook(std::string& text) {
  for (std::size_t colon = text.find(':'); colon != std::string::npos;
       colon = text.find(':', colon + 1)) {
    const std::string option = text.substr(colon + 1, text.find(':', colon + 1) - colon - 1);
    const std::size_t equals = std::min(option.find('='), option.size());
    if (lowerCased(trimmed(option.substr(0, equals))) != "codebook") continue;
    text.erase(colon, option.size() + 1);
    return std::string(trimmed(option.substr(std::min(equals + 1, option.size()))));
  }
  return std::nullopt;
}

}  // namespace

OptionalScheme parseChoice(std::string_view text, const std::filesystem::path& folder) {
  if (lowerCased(trimmed(text)) == "keep") return std::nullopt;
  std::string rest(text);
  const std::optional<std::string> file = extractCodebook(rest);
  if (!file) return parseScheme(text);
  if (file->empty()) throw SchemeError("'codebook' needs a file, as in codebook=levels.json");
  const bool twice = extractCodebook(rest).has_value();
  const Scheme scheme = parseScheme(rest);
  if (twice || !scheme.codebook.empty()) throw SchemeError("a scheme takes only one codebook");
  return withCodebook(scheme, folder / *file);
}

bool namesCodebookFile(std::string text) { return extractCodebook(text).has_value(); }

std::string toString(const OptionalScheme& choice) { return choice ? toString(*choice) : "keep"; }

std::string shortName(const OptionalScheme& choice) {
  if (!choice || choice->codebook.empty()) return toString(choice);
  Scheme plain = *choice;
  plain.codebook.clear();
  return toString(plain) + ":levels=…";
}

const Recipe::Rule* Recipe::ruleFor(const std::string& name) const {
  const auto found = std::ranges::find_if(
      rules, [&](const Rule& rule) { return patternMatches(rule.match, name); });
  return found == rules.end() ? nullptr : &*found;
}

std::string exactPattern(std::string_view name) {
  std::string pattern;
  for (const char c : name) {
    if (isSpecial(c)) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

std::optional<std::string> exactName(std::string_view pattern) {
  std::string name;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (isWildcard(pattern[at])) return std::nullopt;
    if (pattern[at] == '\\') ++at;
    if (at == pattern.size()) return std::nullopt;
    name += pattern[at];
  }
  return name;
}

bool patternMatches(const std::string& pattern, const std::string& name) {
  // Most patterns part from the name before their first wildcard.
  std::size_t at = 0;
  for (; at < pattern.size() && !isSpecial(pattern[at]); ++at) {
    if (at == name.size() || pattern[at] != name[at]) return false;
  }
  if (at == pattern.size()) return at == name.size();
  if (const auto exact = exactName(pattern)) return *exact == name;
  return globMatches(pattern, name);
}

}  // namespace quantscope
