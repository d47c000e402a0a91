#pragma once

#include <cerrno>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

/// What std::filesystem lacks. A function that fails leaves the cause in `errno`.
namespace quantscope {

/// Owns a file descriptor. False where the call that gave it failed.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// The system's words for why a call failed.
std::string systemMessage(int error = errno);

struct FileTime {
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;
  auto operator<=>(const FileTime&) const = default;
};

struct FileStatus {
  bool isRegular = false;
  bool isFolder = false;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  FileTime modified;  ///< Can be set back, as `cp -p` and rsync do.
  FileTime changed;   ///< Cannot be set back.
  bool operator==(const FileStatus&) const = default;
};

std::optional<FileStatus> statusOf(const std::filesystem::path& path);
std::optional<FileStatus> statusOf(const Descriptor& file);

/// Whether it lies on another device than the folder above.
bool isMountPoint(const std::filesystem::path& folder);

/// A file or a folder. A named pipe does not block the call.
Descriptor openForReading(const std::filesystem::path& path);

/// Whether it got the advisory lock, which lasts as long as the descriptor.
bool tryLock(const Descriptor& file);

/// The bytes read, which are fewer than `out` holds only at the end of the file.
std::optional<std::size_t> readAt(const Descriptor& file, std::int64_t offset,
                                  std::span<std::byte> out);

/// Whether all of the bytes were written.
bool writeAt(const Descriptor& file, std::int64_t offset, std::span<const std::byte> bytes);

}  // namespace quantscope
