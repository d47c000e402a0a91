#include "engine/publish/names.h"

#include <algorithm>
#include <cctype>

#include "engine/targets/target.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// It leaves room for a label and an extension within a file system's 255.
constexpr std::size_t kMostNameBytes = 160;

bool isEncodingName(std::string_view word) {
  constexpr std::string_view kFloats[] = {"f16", "fp16", "bf16", "f32", "fp32", "gguf"};
  return std::ranges::count(kFloats, lowerCased(word)) > 0 || targetOfPreset(word) != nullptr;
}

}  // namespace

std::string asFileName(std::string_view text) {
  std::string name;
  for (const char c : printable(text)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= 0x80 || std::isalnum(byte) != 0 || c == '_' || c == '+' ||
        (c == '.' && !name.empty())) {
      name += c;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  name.resize(shortened(name, kMostNameBytes).size());
  name.erase(name.find_last_not_of("-.") + 1);
  return name;
}

std::string plainNameOf(const Catalogue& model) {
  std::filesystem::path name = std::filesystem::path(model.title).filename();
  const auto isTheFile = [&](const std::filesystem::path& file) { return file.filename() == name; };
  if (std::ranges::any_of(model.files, isTheFile)) name.replace_extension();
  std::string plain = asFileName(name.string());
  for (std::size_t last = 0; (last = plain.find_last_of("-.")) != std::string::npos &&
                             isEncodingName(plain.substr(last + 1));) {
    plain.erase(last);
  }
  return plain.empty() ? "model" : plain;
}

bool isPreset(const PreparedModel& model, const Recipe& recipe) {
  const Target* target = targetOfPreset(recipe.preset);
  return target && recipe == target->presetRecipe(recipe.preset, model);
}

std::string labelOf(const PreparedModel& model, const Recipe& recipe) {
  if (isPreset(model, recipe)) return recipe.preset;
  if (!recipe.preset.empty()) return recipe.preset + " mix";
  std::string scheme = shortName(recipe.defaultScheme);
  constexpr std::string_view kCodebookMark = "=…";
  if (const std::size_t mark = scheme.find(kCodebookMark); mark != std::string::npos) {
    scheme.erase(mark, kCodebookMark.size());
  }
  return recipe.rules.empty() ? scheme : scheme + " mix";
}

std::string exportName(const PreparedModel& model, const Recipe& recipe) {
  return plainNameOf(model.opened().catalogue()) + '-' + asFileName(labelOf(model, recipe));
}

}  // namespace quantscope
