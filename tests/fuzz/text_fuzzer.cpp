// What people write or edit: a scheme, a recipe, a shard index.

#include <cstdlib>

#include "engine/errors.h"
#include "engine/readers/diagnosis.h"
#include "engine/readers/reader.h"
#include "engine/readers/shards.h"
#include "engine/recipe/recipe.h"
#include "engine/saved/recipe_json.h"
#include "tests/fuzz/harness.h"

namespace quantscope::fuzz {
namespace {

void tryScheme(std::string_view text) {
  OptionalScheme choice;
  try {
    choice = parseScheme(text);
  } catch (const SchemeError&) {
    return;
  }
  if (parseScheme(toString(choice)) != choice) std::abort();
}

void tryRecipe(const std::filesystem::path& path) {
  try {
    loadRecipe(path).ruleFor("model.layers.0.self_attn.v_proj.weight");
  } catch (const FileError&) {
    return;
  }
}

}  // namespace

void test(Input input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  diagnose(text.substr(0, kProbeBytes));
  tryScheme(text);
  const std::filesystem::path path = save(input);
  tryRecipe(path);
  readValues(readShardIndex(path));
}

}  // namespace quantscope::fuzz
