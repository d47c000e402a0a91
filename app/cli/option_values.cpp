#include "app/cli/option_values.h"

#include <map>

#include "app/cli/options.h"
#include "engine/targets/target.h"

namespace quantscope::cli {

void reject(const std::string& option, const std::string& value, const std::string& wanted) {
  throw UsageError(option + " takes " + wanted + ", not '" + value + "'");
}

bool parseEither(const std::string& option, const std::string& text, const std::string& first,
                 const std::string& second) {
  const std::string word = lowerCased(text);
  if (word != first && word != second) reject(option, text, first + " or " + second);
  return word == second;
}

std::string parseTarget(const std::string& option, const std::string& text) {
  const Target* target = targetNamed(trimmed(text));
  if (!target) reject(option, text, "one of " + listTargets());
  return std::string(target->name);
}

DataType parseFloatType(const std::string& text) {
  const std::map<std::string, DataType> types = {
      {"f32", DataType::F32}, {"f16", DataType::F16}, {"bf16", DataType::BF16}};
  const std::string wanted = lowerCased(text);
  for (const auto& [name, type] : types) {
    if (wanted == name || wanted == toString(type)) return type;
  }
  reject("--dtype", text, "f32, f16 or bf16");
}

std::vector<std::string> schemeNames() {
  std::vector<std::string> names = namesOfRows(schemeTable());
  for (const SchemeAlias& alias : schemeAliases()) names.emplace_back(alias.name);
  return names;
}

}  // namespace quantscope::cli
