#include "engine/platform/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

namespace quantscope {
namespace {

FileStatus toFileStatus(const struct stat& status) {
  return {.isRegular = S_ISREG(status.st_mode),
          .isFolder = S_ISDIR(status.st_mode),
          .inode = status.st_ino,
          .size = status.st_size,
          .modified = {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
          .changed = {status.st_ctim.tv_sec, status.st_ctim.tv_nsec}};
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::string systemMessage(int error) { return std::generic_category().message(error); }

std::optional<FileStatus> statusOf(const std::filesystem::path& path) {
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0) return toFileStatus(status);
  return std::nullopt;
}

std::optional<FileStatus> statusOf(const Descriptor& file) {
  if (struct stat status{}; ::fstat(file.get(), &status) == 0) return toFileStatus(status);
  return std::nullopt;
}

bool isMountPoint(const std::filesystem::path& folder) {
  struct stat own{};
  struct stat parent{};
  return ::stat(folder.c_str(), &own) == 0 && ::stat(folder.parent_path().c_str(), &parent) == 0 &&
         own.st_dev != parent.st_dev;
}

Descriptor openForReading(const std::filesystem::path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

bool tryLock(const Descriptor& file) { return ::flock(file.get(), LOCK_EX | LOCK_NB) == 0; }

std::optional<std::size_t> readAt(const Descriptor& file, std::int64_t offset,
                                  std::span<std::byte> out) {
  std::int64_t done = 0;
  while (done < std::ssize(out)) {
    const ssize_t count = ::pread(file.get(), &out[done], out.size() - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) done += count;
  }
  return done;
}

bool writeAt(const Descriptor& file, std::int64_t offset, std::span<const std::byte> bytes) {
  for (std::int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t count = ::pwrite(file.get(), &bytes[done], bytes.size() - done, offset + done);
    if (count == 0) errno = ENOSPC;
    if (count <= 0 && errno != EINTR) return false;
    if (count > 0) done += count;
  }
  return true;
}

}  // namespace quantscope
