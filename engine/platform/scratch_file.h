#pragma once

#include <cstdint>

#include "engine/platform/file.h"

namespace quantscope {

/// A file without a name in TMPDIR, or else in /var/tmp, which unlike /tmp is never memory. No
/// other user can read it, and it goes with the process. Any thread may call any member.
class ScratchFile {
 public:
  ScratchFile();
  ~ScratchFile();
  const Descriptor& descriptor() const { return file_; }

  /// Of its disk. Zero if the file could not be made.
  std::int64_t freeBytes() const;

  /// Gives a range back to the disk.
  void discard(std::int64_t offset, std::int64_t size) const;

 private:
  Descriptor file_;
};

}  // namespace quantscope
