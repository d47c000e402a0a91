#include "engine/readers/hub_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/platform/environment.h"
#include "engine/readers/reader.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRepositoryPrefix = "models--";

bool isFolder(const fs::path& path) {
  std::error_code ignored;
  return is_directory(path, ignored);
}

/// True for a broken link too, which has a message of its own.
bool isPresent(const fs::path& path) {
  std::error_code ignored;
  return symlink_status(path, ignored).type() != fs::file_type::not_found;
}

/// Where huggingface_hub keeps its downloads.
fs::path cacheFolder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "/hub"},
      {"XDG_CACHE_HOME", "/huggingface/hub"}};
  for (const auto& [variable, below] : kPlaces) {
    const std::string folder = environment(variable);
    if (!folder.empty()) return withVariablesExpanded(withHomeExpanded(folder)) + below;
  }
  return environment("HOME") + "/.cache/huggingface/hub";
}

/// The letters of an owner, a repository or a commit.
bool isHubName(std::string_view name) {
  return !name.empty() && name.front() != '.' && name.front() != '-' &&
         lowerCased(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
             std::string::npos;
}

bool namesWeightFile(const fs::path& name) {
  return std::ranges::count(kWeightExtensions, lowerCased(name.extension().string())) > 0;
}

std::vector<fs::path> foldersIn(const fs::path& folder) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (isFolder(entry->path())) folders.push_back(entry->path());
  }
  std::ranges::sort(folders);
  return folders;
}

/// The hub ignores letter case, so the cache has whichever was typed for the download.
std::optional<fs::path> repositoryFolder(const std::string& name) {
  fs::path exact = cacheFolder() / (std::string(kRepositoryPrefix) + name);
  if (isFolder(exact)) return exact;
  for (const fs::path& folder : foldersIn(exact.parent_path())) {
    if (lowerCased(folder.string()) == lowerCased(exact.string())) return folder;
  }
  return std::nullopt;
}

/// That of the main branch, or the only one.
std::optional<fs::path> snapshotOf(const fs::path& repository) {
  if (isPresent(repository / "refs/main")) {
    const std::string commit(trimmed(InputFile(repository / "refs/main").peek(0, kProbeBytes)));
    fs::path snapshot = repository / "snapshots" / commit;
    if (isHubName(commit) && isFolder(snapshot)) return snapshot;
  }
  const std::vector<fs::path> snapshots = foldersIn(repository / "snapshots");
  if (snapshots.size() > 1) {
    throw FileError(
        repository / "snapshots",
        "holds several revisions, and none is that of the main branch; open one of them");
  }
  return snapshots.empty() ? std::nullopt : std::optional(snapshots.front());
}

std::optional<fs::path> cachedSnapshot(const std::string& name) {
  const std::optional<fs::path> repository = repositoryFolder(name);
  return repository ? snapshotOf(*repository) : std::nullopt;
}

}  // namespace

fs::path resolveModelPath(const fs::path& path) {
  if (isFolder(path / "snapshots") && isFolder(path / "blobs"))
    return snapshotOf(path).value_or(path);
  if (isPresent(path) || path.is_absolute()) return path;

  std::vector<std::string> names;
  for (const fs::path& name : path) {
    if (!name.empty()) names.push_back(name);
  }
  if (names.empty() || !std::ranges::all_of(names, isHubName)) return path;
  if (names.size() == 1) return cachedSnapshot(names[0]).value_or(path);

  fs::path within;
  for (std::size_t i = 2; i < names.size(); ++i) within /= names[i];
  const std::optional<fs::path> snapshot = cachedSnapshot(names[0] + "--" + names[1]);
  if (snapshot && within.empty()) return *snapshot;
  if (snapshot && isPresent(*snapshot / within)) return *snapshot / within;
  if (!snapshot && (isPresent(names[0]) || namesWeightFile(names[1]))) return path;

  std::string command = fmt::format("hf download {}/{}", names[0], names[1]);
  if (!within.empty()) {
    command += namesWeightFile(within) ? " " + within.string()
                                       : fmt::format(" --include '{}/*'", within.string());
  }
  throw FileError(path, fmt::format("no such file or folder, and it is not in the Hugging Face "
                                    "cache at {}; download it with: {}",
                                    cacheFolder().string(), command));
}

std::string repositoryOf(const fs::path& snapshot) {
  std::string repository = snapshot.parent_path().parent_path().filename();
  if (snapshot.parent_path().filename() != "snapshots" ||
      !repository.starts_with(kRepositoryPrefix)) {
    return {};
  }
  repository.erase(0, kRepositoryPrefix.size());
  if (const auto at = repository.find("--"); at != std::string::npos) {
    repository.erase(at, 1);
    repository[at] = '/';
  }
  return repository;
}

}  // namespace quantscope
