#include "engine/platform/scratch_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "engine/platform/environment.h"
#include "engine/platform/partial_output.h"

namespace quantscope {

ScratchFile::ScratchFile() {
  // Writing past a limit on file sizes would raise a signal.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) {
    return;
  }
  const std::string folder = environment("TMPDIR");
  file_ = Descriptor(
      ::open(folder.empty() ? "/var/tmp" : folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
}

ScratchFile::~ScratchFile() {
  const Descriptor holder = freeElsewhere(file_);
  file_ = Descriptor();
}

std::int64_t ScratchFile::freeBytes() const {
  struct statvfs disk{};
  if (::fstatvfs(file_.get(), &disk) != 0) return 0;
  return static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize);
}

void ScratchFile::discard(std::int64_t offset, std::int64_t size) const {
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
}

}  // namespace quantscope
