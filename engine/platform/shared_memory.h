#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "engine/platform/file.h"

namespace quantscope {

/// A file in memory, without a name, that a child process can inherit. Throws std::system_error.
Descriptor memoryFile(std::string_view content = {});

/// Such a file, mapped. Only the pages that are written take memory.
class SharedMemory {
 public:
  explicit SharedMemory(std::int64_t size);
  ~SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  const Descriptor& file() const { return file_; }
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  Descriptor file_ = memoryFile();
  std::span<std::byte> bytes_;
};

}  // namespace quantscope
