#include "engine/calibration/coverage.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/errors.h"
#include "engine/model/name_pattern.h"
#include "engine/recipe/default_rule.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// A name, and what is wrong with it if that needs saying.
using Item = std::pair<std::string, std::string>;

/// A long list has a pattern in place of names that differ only in their numbers.
std::string listOf(std::span<const Item> items) {
  constexpr std::size_t kMostListed = 24;
  std::map<Item, std::int64_t> alike;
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

std::string listOf(std::span<const std::string> names) {
  std::vector<Item> items;
  for (const std::string& name : names) items.emplace_back(name, "");
  return listOf(items);
}

}  // namespace

Coverage::Coverage(std::filesystem::path file, std::vector<std::string> entries)
    : file_(std::move(file)), entries_(std::move(entries)), used_(entries_.size()) {}

void Coverage::addMatch(std::span<const Source> sources) {
  anyMatch_ = true;
  markUsed(sources);
}

void Coverage::addMissing(const TensorInfo& tensor) {
  if (isFloating(tensor.type) && reasonToKeepByDefault(tensor).empty()) {
    missing_.push_back(tensor.name);
  }
}

void Coverage::addMisfit(const TensorInfo& tensor, std::span<const Source> sources,
                         const std::string& problem) {
  misfits_.emplace_back(tensor.name, problem);
  markUsed(sources);
}

void Coverage::markUsed(std::span<const Source> sources) {
  for (const Source& source : sources) {
    if (source.entry) used_[*source.entry] = true;
  }
}

void Coverage::report(std::vector<std::string>& notices) const {
  std::vector<std::string> unused;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (!used_[i]) unused.push_back(entries_[i]);
  }
  const std::string misfits =
      fmt::format("has the wrong length for {}", formatCount(std::ssize(misfits_), "tensor"));
  if (!anyMatch_) {
    throw FileError(file_, "fits no tensor, so it seems to be for another model; it " +
                               (misfits_.empty() ? "names " + listOf(unused)
                                                 : misfits + ": " + listOf(misfits_)));
  }

  const std::string file = file_.filename().string();
  if (!misfits_.empty()) {
    notices.push_back(
        fmt::format("{} {}, where it is not used: {}", file, misfits, listOf(misfits_)));
  }
  if (!missing_.empty()) {
    notices.push_back(fmt::format("{} has no entry for {}: {}", file,
                                  formatCount(std::ssize(missing_), "tensor"), listOf(missing_)));
  }
  if (!unused.empty()) {
    notices.push_back(fmt::format("{} names {} that the model lacks: {}", file,
                                  formatCount(std::ssize(unused), "layer"), listOf(unused)));
  }
}

}  // namespace quantscope
