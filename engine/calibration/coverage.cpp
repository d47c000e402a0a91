#include "engine/calibration/coverage.h"

#include <fmt/core.h>

#include <map>
#include <utility>

#include "engine/errors.h"
#include "engine/model/name_pattern.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// A long list has a pattern in place of names that differ only in their numbers.
std::string listOf(const std::vector<Coverage::Item>& items) {
  constexpr std::size_t kMostListed = 24;
  std::map<Coverage::Item, std::int64_t> alike;
  for (const auto& [name, problem] : items) ++alike[{withoutNumbers(name), problem}];

  std::string list;
  std::size_t listed = 0;
  std::int64_t left = std::ssize(items);
  for (const auto& [name, problem] : items) {
    std::int64_t& count = alike[{withoutNumbers(name), problem}];
    if (count == 0) continue;
    if (listed++ == kMostListed) return list + " and " + formatCount(left) + " more";
    const bool joined = items.size() > kMostListed && count > 3;
    list += (list.empty() ? "" : ", ") +
            (joined ? fmt::format("{} of {}", formatCount(count), withoutNumbers(name)) : name);
    if (!problem.empty()) list += " (" + problem + ")";
    left -= joined ? std::exchange(count, 0) : 1;
  }
  return list;
}

}  // namespace

void Coverage::report(const std::filesystem::path& path, std::vector<std::string>& notices) const {
  const std::string wrongLength =
      fmt::format("has the wrong length for {}", formatCount(std::ssize(misfits), "tensor"));
  if (!anyMatch) {
    throw FileError(path, "fits no tensor, so it seems to be for another model; it " +
                              (misfits.empty() ? "names " + listOf(unused)
                                               : wrongLength + ": " + listOf(misfits)));
  }

  const std::string file = path.filename().string();
  if (!misfits.empty()) {
    notices.push_back(
        fmt::format("{} {}, where it is not used: {}", file, wrongLength, listOf(misfits)));
  }
  if (!missing.empty()) {
    notices.push_back(fmt::format("{} has no entry for {}: {}", file,
                                  formatCount(std::ssize(missing), "tensor"), listOf(missing)));
  }
  if (!unused.empty()) {
    notices.push_back(fmt::format("{} names {} that the model lacks: {}", file,
                                  formatCount(std::ssize(unused), "layer"), listOf(unused)));
  }
}

}  // namespace quantscope
