#include "engine/recipe/codebook_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/model/load_weights.h"
#include "engine/platform/encoding.h"
#include "engine/readers/formats.h"
#include "engine/readers/open_weights.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kLargestFile = 1 << 16;
constexpr std::string_view kLevelSeparators = " \t\r\n,";

std::vector<float> readArray(const fs::path& file) {
  const std::shared_ptr<const Model> model = openWeights(findModel(file));
  const TensorInfo& array = model->tensors().at(0);
  if (!isFloating(array.type)) {
    throw FileError(file, fmt::format("holds {}, and levels are floating point", array.typeName));
  }
  return floatsOf(*model, 0, {0, array.elements()});
}

float parseLevel(std::string_view word, const fs::path& file) {
  const bool plus = word.starts_with('+') && !word.starts_with("+-");
  const std::optional<float> level = parseNumber<float>(word.substr(plus ? 1 : 0));
  if (!level) {
    throw FileError(file,
                    fmt::format("{} is not a float32 number; a codebook is a list of numbers, "
                                "as [-1, -0.3, 0.3, 1]",
                                inQuotes(word)));
  }
  return *level;
}

std::vector<float> parseList(std::string_view text, const fs::path& file) {
  const std::size_t first = text.find_first_not_of(kLevelSeparators);
  if (first == std::string_view::npos) return {};
  text = text.substr(first, text.find_last_not_of(kLevelSeparators) + 1 - first);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);

  std::vector<float> levels;
  for (const auto word : partsOf(text, kLevelSeparators)) levels.push_back(parseLevel(word, file));
  return levels;
}

std::vector<float> readLevels(const fs::path& file) {
  const InputFile input(file);
  if (input.size() > kLargestFile) {
    throw FileError(file, fmt::format("is too large for a codebook, which has at most {}",
                                      formatBytes(kLargestFile)));
  }
  const std::string bytes = input.peek(0, input.size());
  return probeNpy(bytes) ? readArray(file) : parseList(toUtf8(bytes).value_or(bytes), file);
}

void checkLevels(std::vector<float> levels, const SchemeType& type, const fs::path& file) {
  if (const int wanted = 1 << type.bits; std::ssize(levels) != wanted) {
    throw FileError(file, fmt::format("has {}, and {} takes {}",
                                      formatCount(std::ssize(levels), "level"), type.name, wanted));
  }
  for (const float level : levels) {
    if (std::abs(level) <= 1) continue;
    throw FileError(file, fmt::format("has the level {}; levels lie from -1 to 1, so divide them "
                                      "by the largest magnitude",
                                      level));
  }
  std::sort(levels.begin(), levels.end());
  if (const auto twin = std::adjacent_find(levels.begin(), levels.end()); twin != levels.end()) {
    throw FileError(file, fmt::format("has the level {} twice", *twin));
  }
}

}  // namespace

Scheme withCodebook(Scheme scheme, const fs::path& file) {
  const SchemeType& type = *scheme.type;
  if (!type.takesCodebook) {
    throw SchemeError(fmt::format("{}'s levels are fixed, so it takes no codebook", type.name));
  }
  scheme.codebook = readLevels(file);
  checkLevels(scheme.codebook, type, file);
  // Whatever else rules the levels out, parsing knows it and can say why.
  return parseScheme(toString(scheme));
}

}  // namespace quantscope
