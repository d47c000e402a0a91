#include "engine/io/input_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "engine/errors.h"
#include "engine/platform/descriptor.h"

namespace quantscope {
namespace {

/// O_NONBLOCK keeps a named pipe from hanging us before we can refuse it.
Descriptor openForReading(const std::filesystem::path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

}  // namespace

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  const Descriptor file = openForReading(path_);
  if (!file) {
    const int cause = errno;
    std::error_code ignored;
    if (cause != ENOENT) throw FileError(path_, "cannot be opened: " + systemMessage(cause));
    throw FileError(path_, is_symlink(path_, ignored) ? "is a link to a file that does not exist"
                                                      : "no such file or folder");
  }
  stamp_ = stampOf(file.get());
  std::error_code error;
  resolved_ = canonical(path_, error);
  if (error) throw FileError(path_, "cannot be opened: " + error.message());
}

InputFile::Stamp InputFile::stampOf(int descriptor) const {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) {
    throw FileError(path_, "cannot be read: " + systemMessage());
  }
  if (S_ISDIR(status.st_mode)) throw FileError(path_, "is a folder, not a file");
  if (!S_ISREG(status.st_mode)) {
    throw FileError(path_, "is a pipe or a device; save its content to a file first");
  }
  return {status.st_ino,          status.st_size,        status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void InputFile::read(std::int64_t offset, std::span<std::byte> out) const {
  requireSize(offset + std::ssize(out));
  const Descriptor file = openForReading(resolved_);
  if (!file) {
    const int cause = errno;
    throw FileError(path_, cause == ENOENT ? "was moved or deleted while it was open"
                                           : "cannot be read: " + systemMessage(cause));
  }
  while (!out.empty()) {
    const ssize_t count = ::pread(file.get(), out.data(), out.size(), offset);
    if (count == 0) break;
    if (count < 0) {
      if (errno == EINTR) continue;
      throw FileError(path_, "cannot be read: " + systemMessage());
    }
    offset += count;
    out = out.subspan(static_cast<std::size_t>(count));
  }
  // Checked last, so that a write during the read shows too.
  if (stampOf(file.get()) != stamp_ || !out.empty()) {
    throw FileError(path_, "changed while it was open; open it again");
  }
}

std::string InputFile::peek(std::int64_t offset, std::int64_t length) const {
  std::string bytes(static_cast<std::size_t>(std::clamp(size() - offset, {}, length)), '\0');
  if (!bytes.empty()) read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void InputFile::requireSize(std::int64_t bytes) const {
  if (bytes <= size()) return;
  throw FileError(path_, fmt::format("is truncated: it has {} bytes and needs at least {}; "
                                     "download or copy it again",
                                     size(), bytes));
}

}  // namespace quantscope
