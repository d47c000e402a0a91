#include "engine/readers/model_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

#include "engine/errors.h"
#include "engine/io/text.h"
#include "engine/readers/reader.h"
#include "engine/readers/shards.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

constexpr std::string_view kIndexSuffix = ".index.json";

/// The files `PREFIX-00001-of-0000N.EXTENSION` and so on.
struct Series {
  std::string prefix;
  std::string extension;
  int count = 0;

  std::string member(int number) const {
    return fmt::format("{}-{:05}-of-{:05}{}", prefix, number, count, extension);
  }
};

std::optional<Series> seriesOf(const std::string& name) {
  constexpr std::size_t kDigits = 5;
  constexpr std::size_t kNumbering = std::string_view("-00001-of-00002").size();
  const std::string stem = fs::path(name).stem();
  if (stem.size() < kNumbering) return std::nullopt;
  Series series{stem.substr(0, stem.size() - kNumbering), name.substr(stem.size())};
  const char* const numbering = stem.data() + series.prefix.size();
  int number = 0;
  std::from_chars(numbering + 1, numbering + 1 + kDigits, number);
  std::from_chars(numbering + kNumbering - kDigits, numbering + kNumbering, series.count);
  if (number < 1 || number > series.count || series.member(number) != name) return std::nullopt;
  return series;
}

Names namesIn(const fs::path& folder) {
  Names names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && !entry->is_directory(ignored)) names.insert(name);
  }
  if (error) throw FileError(folder, "cannot be listed: " + error.message());
  return names;
}

bool hasExtension(const Reader& reader, std::string_view name, std::string_view suffix) {
  const std::string lower = lowerCased(name);
  return std::ranges::any_of(reader.extensions, [&](std::string_view extension) {
    return lower.ends_with(fmt::format("{}{}", extension, suffix));
  });
}

/// One name for each model in the reader's format: its index, its first shard, or its one file.
Names candidatesFor(const Reader& reader, const Names& names) {
  Names candidates;
  for (const std::string& name : names) {
    if (hasExtension(reader, name, kIndexSuffix)) candidates.insert(name);
  }
  const bool indexed = !candidates.empty();
  for (const std::string& name : names) {
    if (!hasExtension(reader, name, "")) continue;
    if (name == fmt::format("model{}", reader.extensions.front())) return {name};
    if (indexed) continue;
    const std::optional<Series> series = seriesOf(name);
    candidates.insert(series ? series->member(1) : name);
  }
  const std::string usual = fmt::format("model{}{}", reader.extensions.front(), kIndexSuffix);
  return candidates.contains(usual) ? Names{usual} : candidates;
}

Contents readCandidate(const fs::path& folder, const std::string& name) {
  if (name.ends_with(kIndexSuffix)) return readShardIndex(folder / name);
  const std::optional<Series> series = seriesOf(name);
  if (!series) return readWeightFile(folder / name);
  std::vector<fs::path> shards;
  for (int number = 1; number <= series->count; ++number) {
    shards.push_back(folder / series->member(number));
  }
  return readShards(folder, shards);
}

}  // namespace

Contents readModelFolder(const fs::path& folder) {
  const Names names = namesIn(folder);
  for (const Reader& reader : readers()) {
    const Names candidates = candidatesFor(reader, names);
    if (candidates.size() == 1) return readCandidate(folder, *candidates.begin());
    if (candidates.size() > 1) {
      throw FileError(folder, fmt::format("holds {} models, such as {} and {}; open one of them",
                                          candidates.size(), inQuotes(*candidates.begin()),
                                          inQuotes(*std::next(candidates.begin()))));
    }
  }
  throw FileError(folder,
                  "holds no model: there is no .safetensors file or shard index directly in it");
}

}  // namespace quantscope
