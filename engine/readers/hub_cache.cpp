#include "engine/readers/hub_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string_view>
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

/// Empty if the variable is not set.
fs::path folderNamedBy(const char* variable) {
  return withVariablesExpanded(withHomeExpanded(environment(variable)));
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

/// That of the main branch, or the only one.
std::optional<fs::path> snapshotOf(const fs::path& repository) {
  if (std::optional<fs::path> snapshot = mainSnapshotOf(repository)) return snapshot;
  const std::vector<fs::path> snapshots = foldersIn(repository / "snapshots");
  if (snapshots.size() > 1) {
    throw FileError(
        repository / "snapshots",
        "holds several revisions, and none is that of the main branch; open one of them");
  }
  return snapshots.empty() ? std::nullopt : std::optional(snapshots.front());
}

/// The parts of a path that does not exist and could be a name. None for any other.
std::vector<std::string> hubNamesIn(const fs::path& path) {
  if (isPresent(path) || path.is_absolute()) return {};
  std::vector<std::string> names;
  for (const fs::path& name : path) {
    if (!name.empty()) names.push_back(name);
  }
  if (!std::ranges::all_of(names, isHubName)) names.clear();
  return names;
}

}  // namespace

fs::path hubHome() {
  if (fs::path home = folderNamedBy("HF_HOME"); !home.empty()) return home;
  const fs::path caches = folderNamedBy("XDG_CACHE_HOME");
  return (caches.empty() ? fs::path(environment("HOME") + "/.cache") : caches) / "huggingface";
}

fs::path hubCacheFolder() {
  for (const char* variable : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (fs::path folder = folderNamedBy(variable); !folder.empty()) return folder;
  }
  return hubHome() / "hub";
}

fs::path cacheFolderOf(const std::string& repository) {
  std::string name = std::string(kRepositoryPrefix) + repository;
  if (const auto at = name.find('/'); at != std::string::npos) name.replace(at, 1, 2, '-');
  fs::path exact = hubCacheFolder() / name;
  if (isFolder(exact)) return exact;
  // The hub ignores letter case, so the cache has whichever was typed for the download.
  for (const fs::path& folder : foldersIn(exact.parent_path())) {
    if (lowerCased(folder.string()) == lowerCased(exact.string())) return folder;
  }
  return exact;
}

std::optional<fs::path> mainSnapshotOf(const fs::path& folder) {
  if (!isPresent(folder / "refs/main")) return std::nullopt;
  const std::string commit(trimmed(InputFile(folder / "refs/main").peek(0, kProbeBytes)));
  const fs::path snapshot = folder / "snapshots" / commit;
  return isHubName(commit) && isFolder(snapshot) ? std::optional(snapshot) : std::nullopt;
}

std::vector<fs::path> cachedSnapshots() {
  std::vector<fs::path> snapshots;
  for (const fs::path& folder : foldersIn(hubCacheFolder())) {
    if (!folder.filename().native().starts_with(kRepositoryPrefix)) continue;
    try {
      if (const std::optional<fs::path> found = snapshotOf(folder)) snapshots.push_back(*found);
    } catch (const FileError&) {
      continue;  // Opening it says what is wrong.
    }
  }
  return snapshots;
}

std::optional<HubName> hubNameOf(const fs::path& path) {
  const std::vector<std::string> names = hubNamesIn(path);
  if (names.size() < 2) return std::nullopt;
  const std::string repository = names[0] + "/" + names[1];
  const bool seemsMistyped = isPresent(names[0]) || namesWeightFile(names[1]);
  if (seemsMistyped && !isFolder(cacheFolderOf(repository) / "snapshots")) return std::nullopt;
  fs::path within;
  for (std::size_t i = 2; i < names.size(); ++i) within /= names[i];
  return HubName{repository, within};
}

fs::path resolveModelPath(const fs::path& path) {
  if (isFolder(path / "snapshots") && isFolder(path / "blobs"))
    return snapshotOf(path).value_or(path);
  if (const std::vector<std::string> names = hubNamesIn(path); names.size() == 1) {
    return snapshotOf(cacheFolderOf(names[0])).value_or(path);
  }
  const std::optional<HubName> name = hubNameOf(path);
  if (!name) return path;

  const std::string& within = name->within;
  const std::optional<fs::path> snapshot = snapshotOf(cacheFolderOf(name->repository));
  if (snapshot && within.empty()) return *snapshot;
  if (snapshot && isPresent(*snapshot / within)) return *snapshot / within;

  std::string command = "hf download " + name->repository;
  if (!within.empty()) {
    command += namesWeightFile(within) ? " " + within : fmt::format(" --include '{}/*'", within);
  }
  throw FileError(path, fmt::format("no such file or folder, and it is not in the Hugging Face "
                                    "cache at {}; download it with --download, with the window's "
                                    "Open by name, or with: {}",
                                    hubCacheFolder().string(), command));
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
