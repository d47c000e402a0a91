#include "engine/io/input_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/errors.h"

namespace quantscope {

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  const Descriptor file = openForReading(path_);
  if (!file) {
    const int cause = errno;
    std::error_code ignored;
    if (cause != ENOENT) throw FileError(path_, "cannot be opened: " + systemMessage(cause));
    throw FileError(path_, is_symlink(path_, ignored) ? "is a link to a file that does not exist"
                                                      : "no such file or folder");
  }
  status_ = regularStatusOf(file);
  std::error_code error;
  resolved_ = canonical(path_, error);
  if (error) throw FileError(path_, "cannot be opened: " + error.message());
}

FileStatus InputFile::regularStatusOf(const Descriptor& file) const {
  const std::optional<FileStatus> status = statusOf(file);
  if (!status) throw FileError(path_, "cannot be read: " + systemMessage());
  if (status->isRegular) return *status;
  throw FileError(path_, status->isFolder
                             ? "is a folder, not a file"
                             : "is a pipe or a device; save its content to a file first");
}

void InputFile::read(std::int64_t offset, std::span<std::byte> out) const {
  requireSize(offset + std::ssize(out));
  const Descriptor file = openForReading(resolved_);
  if (!file) {
    const int cause = errno;
    throw FileError(path_, cause == ENOENT ? "was moved or deleted while it was open"
                                           : "cannot be read: " + systemMessage(cause));
  }
  const std::optional<std::size_t> count = readAt(file, offset, out);
  if (!count) throw FileError(path_, "cannot be read: " + systemMessage());
  // Checked last, so that a write during the read shows too.
  if (regularStatusOf(file) != status_ || *count < out.size()) {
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
