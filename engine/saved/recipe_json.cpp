#include "engine/saved/recipe_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/platform/output_file.h"
#include "engine/targets/target.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using nlohmann::json;

constexpr int kRecipeVersion = 1;

/// People write recipes by hand, so each message says what belongs where.
class RecipeParser {
 public:
  explicit RecipeParser(const std::filesystem::path& path) : path_(path) {}

  Setting parse(const json& root) const {
    if (!root.is_object() || !root.contains("version")) {
      fail(R"(is not a recipe, which looks like {"version": 1, "default": "int4", "rules": []})");
    }
    checkRecipeVersion(root["version"]);
    allowOnly(root, "the recipe",
              {"version", "default", "rules", "all", "preset", "target", "calibration", "imatrix",
               "activations"});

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
    if (root.contains("preset")) recipe.preset = text(root, "the recipe", "preset");
    if (!recipe.preset.empty() && !targetOfPreset(recipe.preset)) {
      fail("names the preset " + inQuotes(recipe.preset) + ", which does not exist");
    }
    return {recipe,
            {target(root), file(root, "imatrix"), file(root, "activations"),
             file(root, "calibration")}};
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const { throw FileError(path_, cause); }

  void checkRecipeVersion(const json& version) const {
    if (!version.is_number_unsigned() || version == 0)
      fail(R"("version" must be the number 1, without quotes or a point)");
    if (version.get<std::uint64_t>() > kRecipeVersion) {
      fail("is a recipe of version " + version.dump() + ", and this Quantscope reads version " +
           std::to_string(kRecipeVersion) + "; update Quantscope");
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

  OptionalScheme choice(const json& object, const std::string& owner,
                        const std::string& key) const {
    try {
      return parseChoice(text(object, owner, key), path_.parent_path());
    } catch (const SchemeError& error) {
      fail("\"" + key + "\" of " + owner + ": " + error.what());
    }
  }

  std::string target(const json& root) const {
    if (!root.contains("target")) return {};
    const std::string name = text(root, "the recipe", "target");
    if (const Target* known = targetNamed(name)) return std::string(known->name);
    fail("names the target " + inQuotes(name) + "; the targets are " + listTargets());
  }

  std::filesystem::path file(const json& root, const std::string& key) const {
    const std::string name = root.contains(key) ? text(root, "the recipe", key) : "";
    return name.empty() ? std::filesystem::path() : path_.parent_path() / name;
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

/// The file's own name stays, since in the Hugging Face cache that is a link to a nameless blob.
std::string seenFrom(const std::filesystem::path& path, const std::filesystem::path& file) {
  if (file.empty()) return {};
  std::error_code error;
  const std::filesystem::path folder =
      relative(absolute(file).parent_path(), absolute(path).parent_path(), error);
  if (error) throw FileError(file, "cannot be named in the recipe: " + error.message());
  return (folder / file.filename()).lexically_normal();
}

std::string settingText(const Setting& setting, const std::filesystem::path& path) {
  const auto& [recipe, preparation] = setting;
  std::string text = fmt::format("{{\n  \"version\": {}", kRecipeVersion);
  const auto add = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) text += fmt::format(",\n  \"{}\": {}", key, dumpJson(value, path));
  };
  add("target", preparation.target);
  add("calibration", seenFrom(path, preparation.calibration));
  add("imatrix", seenFrom(path, preparation.imatrix));
  add("activations", seenFrom(path, preparation.activations));
  add("preset", recipe.preset);
  add("default", toString(recipe.defaultScheme));
  if (recipe.all) text += ",\n  \"all\": true";
  text += ",\n  \"rules\": [";
  // One rule a line, for people to edit and to compare.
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

Setting settingFrom(const json& object, const std::filesystem::path& path) {
  return RecipeParser(path).parse(object);
}

Setting loadSetting(const std::filesystem::path& path) { return settingFrom(loadJson(path), path); }

void saveSetting(const Setting& setting, const std::filesystem::path& path, bool replace,
                 ProtectedFiles inputs) {
  OutputFile file(path, replace, std::move(inputs));
  const std::string text = settingText(setting, path);
  file.reserve(std::ssize(text));
  file.write(0, std::as_bytes(std::span(text)));
  file.commit();
}

Recipe loadRecipe(const std::filesystem::path& path) { return loadSetting(path).recipe; }

Recipe parseRecipe(std::string_view text, const std::filesystem::path& path) {
  return RecipeParser(path).parse(parseJson(text, path, "the recipe")).recipe;
}

std::string recipeText(const Recipe& recipe, const std::filesystem::path& path) {
  return settingText({recipe}, path);
}

Preparation filledFrom(Preparation chosen, const Preparation& remembered) {
  if (chosen.target.empty()) chosen.target = remembered.target;
  if (chosen.calibration.empty()) chosen.calibration = remembered.calibration;
  if (chosen.imatrix.empty()) chosen.imatrix = remembered.imatrix;
  if (chosen.activations.empty()) chosen.activations = remembered.activations;
  return chosen;
}

}  // namespace quantscope
