#include "app/cli/option_values.h"

#include "app/cli/options.h"
#include "engine/targets/target.h"

namespace quantscope::cli {

void reject(const std::string& option, const std::string& value, const std::string& wanted) {
  throw UsageError(option + " takes " + wanted + ", not '" + value + "'");
}

std::string parseTarget(const std::string& option, const std::string& text) {
  const Target* target = targetNamed(trimmed(text));
  if (!target) reject(option, text, "one of " + listTargets());
  return std::string(target->name);
}

std::vector<std::string> schemeNames() {
  std::vector<std::string> names = namesOfRows(schemeTable());
  for (const SchemeAlias& alias : schemeAliases()) names.emplace_back(alias.name);
  return names;
}

}  // namespace quantscope::cli
