#include "engine/analysis/recipe.h"

#include <fnmatch.h>

#include <algorithm>
#include <clocale>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "engine/analysis/codebook_file.h"
#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/io/output_file.h"
#include "engine/io/text.h"

namespace quantscope {
namespace {

using nlohmann::json;

constexpr int kVersion = 1;

bool isWildcard(char c) { return c == '*' || c == '?' || c == '['; }
bool isSpecial(char c) { return isWildcard(c) || c == '\\'; }

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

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

/// People write recipes by hand, so each message says what belongs where.
class RecipeParser {
 public:
  explicit RecipeParser(const std::filesystem::path& path) : path_(path) {}

  Recipe parse(const json& root) const {
    if (!root.is_object() || !root.contains("version")) {
      fail(R"(is not a recipe, which looks like {"version": 1, "default": "int4", "rules": []})");
    }
    checkVersion(root["version"]);
    allowOnly(root, "the recipe", {"version", "default", "rules", "all"});

    Recipe recipe;
    recipe.defaultScheme = choice(root, "the recipe", "default");
    if (root.contains("all")) {
      if (!root["all"].is_boolean()) fail(R"("all" must be true or false)");
      recipe.all = root["all"].get<bool>();
    }
    if (root.contains("rules")) {
      if (!root["rules"].is_array()) fail(R"("rules" must be a list)");
      for (const json& entry : root["rules"]) {
        recipe.rules.push_back(rule(entry, "rule " + std::to_string(recipe.rules.size() + 1)));
      }
    }
    return recipe;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const { throw FileError(path_, cause); }

  void checkVersion(const json& version) const {
    if (!version.is_number_unsigned() || version == 0)
      fail(R"("version" must be the number 1, without quotes or a point)");
    if (version.get<std::uint64_t>() > kVersion) {
      fail("is a recipe of version " + version.dump() + ", and this Quantscope reads version " +
           std::to_string(kVersion) + "; update Quantscope");
    }
  }

  /// A misspelt key would otherwise change the outcome in silence.
  void allowOnly(const json& object, const std::string& owner,
                 std::initializer_list<std::string_view> keys) const {
    for (const auto& member : object.items()) {
      if (std::find(keys.begin(), keys.end(), member.key()) != keys.end()) continue;
      std::string cause = owner + " has the unknown key " + inQuotes(member.key()) + "; it takes";
      for (const std::string_view key : keys) {
        cause.append(key == *keys.begin() ? " " : ", ").append(key);
      }
      fail(cause);
    }
  }

  std::string text(const json& object, const std::string& owner, const std::string& key) const {
    const auto member = object.find(key);
    if (member == object.end() || !member->is_string()) {
      fail(owner + " needs \"" + key + "\" as a string");
    }
    return member->get<std::string>();
  }

  Choice choice(const json& object, const std::string& owner, const std::string& key) const {
    try {
      return parseChoice(text(object, owner, key), path_.parent_path());
    } catch (const SchemeError& error) {
      fail("\"" + key + "\" of " + owner + ": " + error.what());
    }
  }

  Recipe::Rule rule(const json& entry, const std::string& owner) const {
    if (!entry.is_object())
      fail(owner + R"( must look like {"match": "*.weight", "scheme": "int8"})");
    allowOnly(entry, owner, {"match", "scheme"});
    return {text(entry, owner, "match"), choice(entry, owner, "scheme")};
  }

  const std::filesystem::path& path_;
};

}  // namespace

Choice parseChoice(std::string_view text, const std::filesystem::path& folder) {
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

std::string toString(const Choice& choice) { return choice ? toString(*choice) : "keep"; }

std::string shortName(const Choice& choice) {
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

  // Qt adopts the user's locale, in which ? and [a-z] mean other things than on the command line.
  static const locale_t kPlain = newlocale(LC_ALL_MASK, "C", nullptr);
  const locale_t before = uselocale(kPlain);
  const bool matches = fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  uselocale(before);
  return matches;
}

Recipe loadRecipe(const std::filesystem::path& path) {
  return RecipeParser(path).parse(loadJson(path));
}

Recipe parseRecipe(std::string_view text, const std::filesystem::path& path) {
  return RecipeParser(path).parse(parseJson(text, path, "the recipe"));
}

std::string recipeText(const Recipe& recipe, const std::filesystem::path& path) {
  // One rule a line, for people to edit and to compare.
  std::string text = "{\n  \"version\": " + std::to_string(kVersion) +
                     ",\n  \"default\": " + dumpJson(toString(recipe.defaultScheme), path);
  if (recipe.all) text += ",\n  \"all\": true";
  text += ",\n  \"rules\": [";
  for (const Recipe::Rule& rule : recipe.rules) {
    text.append(&rule == recipe.rules.data() ? "\n" : ",\n")
        .append("    {\"match\": ")
        .append(dumpJson(rule.match, path))
        .append(", \"scheme\": ")
        .append(dumpJson(toString(rule.scheme), path))
        .append("}");
  }
  return text + (recipe.rules.empty() ? "]\n}\n" : "\n  ]\n}\n");
}

void saveRecipe(const Recipe& recipe, const std::filesystem::path& path, bool replace,
                std::vector<std::filesystem::path> inputs) {
  const std::string text = recipeText(recipe, path);
  OutputFile file(path, replace, std::move(inputs));
  file.reserve(std::ssize(text));
  file.write(0, std::as_bytes(std::span(text)));
  file.commit();
}

}  // namespace quantscope
