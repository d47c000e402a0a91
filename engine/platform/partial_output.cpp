#include "engine/platform/partial_output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "engine/platform/child_process.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".quantscope-";
constexpr std::string_view kSuffix = ".partial";
constexpr std::size_t kDigits = 16;

bool isPartialName(std::string_view name) {
  return name.starts_with(kPrefix) && name.substr(kPrefix.size()).size() > kDigits &&
         name.find_first_not_of("0123456789abcdef", kPrefix.size()) == kPrefix.size() + kDigits &&
         name.substr(kPrefix.size() + kDigits) == kSuffix;
}

/// Only on a local file system, as NFS and FUSE keep a removed file in its folder while it is open.
bool canBeFreedElsewhere(const Descriptor& file, std::int64_t leastBytes) {
  constexpr std::uint32_t kLocal[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                      F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC};
  const FileStatus status = statusOf(file).value_or(FileStatus());
  struct statfs system{};
  return status.isRegular && status.size >= leastBytes && ::fstatfs(file.get(), &system) == 0 &&
         std::ranges::count(kLocal, static_cast<std::uint32_t>(system.f_type)) > 0;
}

/// Small ones too, since freeing one waits behind all that the disk has yet to write.
std::vector<Descriptor> openFilesOf(const fs::path& partial) {
  std::vector<Descriptor> files;
  const auto consider = [&](const fs::path& path) {
    constexpr std::size_t kMostFiles = 256;  // Removing needs descriptors too.
    Descriptor file = openForReading(path);
    if (files.size() < kMostFiles && canBeFreedElsewhere(file, 1)) files.push_back(std::move(file));
  };
  consider(partial);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(partial, error), end; !error && entry != end;
       entry.increment(error)) {
    consider(entry->path());
  }
  return files;
}

std::recursive_mutex partialsMutex;
std::vector<fs::path> namedPartials;

}  // namespace

std::unique_lock<std::recursive_mutex> holdPartials() { return std::unique_lock(partialsMutex); }

void abandonPartials() noexcept try {
  holdPartials().release();
  for (const fs::path& partial : namedPartials) dropPartial(partial);
} catch (const std::bad_alloc&) {
  return;  // The next export to that folder sweeps them away.
}

fs::path partialNameIn(const fs::path& folder) {
  std::random_device random;
  const auto held = holdPartials();
  return namedPartials.emplace_back(
      folder / fmt::format("{}{:08x}{:08x}{}", kPrefix, random(), random(), kSuffix));
}

void lockPartial(const Descriptor& partial) {
  // Where the file system has no locks, no other writer can take one either, and so removes
  // nothing.
  while (::flock(partial.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

Descriptor freeElsewhere(const Descriptor& file) {
  constexpr std::int64_t kLarge = std::int64_t{1}
                                  << 27;  // It takes 30 ms where blocks are discarded.
  return canBeFreedElsewhere(file, kLarge) ? holdElsewhere({&file, 1}) : Descriptor();
}

void dropPartial(const fs::path& partial) {
  const auto held = holdPartials();  // Of two threads that remove it, each could trip the other.
  std::vector<Descriptor> files = openFilesOf(partial);
  const Descriptor holder = files.empty() ? Descriptor() : holdElsewhere(files);
  std::error_code ignored;
  remove_all(partial, ignored);
  files.clear();
}

void removeStalePartials(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    if (!isPartialName(path.filename().native())) continue;
    const Descriptor partial(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    struct stat status{};
    if (!partial || ::fstat(partial.get(), &status) != 0 || status.st_uid != ::geteuid()) continue;
    std::error_code ignored;
    if (tryLock(partial)) remove_all(path, ignored);
  }
}

void syncFolder(const fs::path& folder) {
  if (const Descriptor open = openForReading(folder)) ::fsync(open.get());
}

bool exchangeNames(const fs::path& one, const fs::path& other) {
  return ::renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE) == 0;
}

}  // namespace quantscope
