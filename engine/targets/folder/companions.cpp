#include "engine/targets/folder/companions.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <string_view>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/io/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using Words = std::initializer_list<std::string_view>;

/// Only what is known goes along: a folder may also hold data, logs and other weights.
bool isCompanion(const std::string& fileName, bool withCode) {
  const std::string name = lowerCased(fileName);
  const auto endsIn = [&](Words ends) {
    return std::ranges::any_of(ends, [&](std::string_view end) { return name.ends_with(end); });
  };
  const auto has = [&](Words words) {
    return std::ranges::any_of(words, [&](auto word) { return name.find(word) != name.npos; });
  };
  if (name.starts_with("license") || name.starts_with("notice")) return true;
  if (endsIn({".py"})) return withCode || has({"tokenization_", "processing_"});
  if (endsIn({".jinja", ".tiktoken", ".spm", ".bpe", ".codes"})) return true;
  if (name.starts_with("tokenizer.model") || name.starts_with("tiktoken")) return true;
  if (endsIn({".txt"})) return has({"vocab", "merges", "dict", "added_tokens"});
  if (endsIn({".model"})) return has({"tokenizer", "piece", "spm", "bpe"});
  return endsIn({".json"}) && !has({"quant", ".index."}) &&
         has({"config", "tokenizer", "tokens", "vocab", "template", "processor", "normalizer",
              "tekken", "modules"});
}

/// sentence-transformers keeps its further modules, weights and all, in "1_Pooling" and "2_Dense".
bool isModule(const fs::path& folder, const std::string& name) {
  const std::size_t digits = name.find_first_not_of("0123456789");
  std::error_code ignored;
  return digits > 0 && digits != std::string::npos && name[digits] == '_' &&
         (name.ends_with("_Pooling") || exists(folder / "modules.json", ignored));
}

void addNames(const fs::path& folder, const fs::path& within, bool withCode,
              std::set<std::string>& names) {
  std::error_code error;
  for (fs::directory_iterator entry(folder / within, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    if (std::error_code ignored; !entry->is_directory(ignored)) {
      if (isCompanion(name, withCode) || isModule(folder, within)) names.insert(within / name);
    } else if (within.empty() && (name == "additional_chat_templates" || isModule(folder, name))) {
      addNames(folder, name, false, names);
    }
  }
  if (error) throw FileError(folder / within, "cannot be listed: " + error.message());
}

}  // namespace

bool isCompanionName(const std::string& fileName) { return isCompanion(fileName, true); }

std::vector<Companion> companionsIn(const fs::path& folder, bool withCode) {
  std::set<std::string> names;
  addNames(folder, {}, withCode, names);
  names.erase("config.json");
  std::vector<Companion> companions;
  for (const std::string& name : names) {
    const auto file = std::make_shared<const InputFile>(folder / name);
    companions.push_back({name, {file, 0, file->size()}});
  }
  return companions;
}

}  // namespace quantscope
