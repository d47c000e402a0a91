// A library to preload into a program under test. It numbers the calls that change files, or with
// the fault `cut` those that read the test's files, or with `scratch` those that read or write the
// scratch file, and brings about a fault at one of them:
//
//   QUANTSCOPE_FAULT         kill; interrupt; full, for a disk that is full from then on; cut,
//                            which halves the file that is being read; or scratch, an I/O error
//   QUANTSCOPE_FAULT_STEP    The number of the call, from 1.
//   QUANTSCOPE_FAULT_LOG     Gets a line for each call: its number, and its name or the file that
//                            it reads. Threads may write theirs out of order.
//   QUANTSCOPE_FAULT_INPUTS  The folder whose files may be cut.
//   QUANTSCOPE_FAULT_NFS     If set, there are no unnamed files, rename flags or claims of space.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <new>
#include <string>

namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

struct Plan {
  std::string fault = setting("QUANTSCOPE_FAULT");
  long step = std::stol("0" + setting("QUANTSCOPE_FAULT_STEP"));
  std::string inputs = setting("QUANTSCOPE_FAULT_INPUTS");
  bool nfs = !setting("QUANTSCOPE_FAULT_NFS").empty();
  long log = syscall(SYS_openat, AT_FDCWD, setting("QUANTSCOPE_FAULT_LOG").c_str(),
                     O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
  /// Shared with the copies in which the program tries files out.
  std::atomic<long>* calls =
      new (mmap(nullptr, sizeof *calls, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          std::atomic<long>(0);
};

const Plan& plan() {
  static const Plan* const kept = new Plan;  // Calls still come while the program exits.
  return *kept;
}

long count(const std::string& what) {
  const long step = ++*plan().calls;
  const std::string line = std::to_string(step) + " " + what + "\n";
  syscall(SYS_write, plan().log, line.data(), line.size());
  return step;
}

int failWith(int error) {
  errno = error;
  return -1;
}

enum Space { kFrees, kNeeds };

/// Brings about the fault if it is due, and tells whether the call is to find the disk full.
bool findsNoRoom(const char* call, Space space) {
  const Plan& planned = plan();
  if (planned.fault == "cut" || planned.fault == "scratch") return false;
  const long step = count(call);
  if (planned.fault == "kill" && step == planned.step) kill(getpid(), SIGKILL);
  if (planned.fault == "interrupt" && step == planned.step) std::raise(SIGTERM);
  return planned.fault == "full" && step >= planned.step && space == kNeeds;
}

template <typename... Arguments>
int change(const char* call, Space space, long number, Arguments... arguments) {
  if (findsNoRoom(call, space)) return failWith(ENOSPC);
  return static_cast<int>(syscall(number, arguments...));
}

/// No other file is open for both reading and writing.
bool failsOnScratch(const char* call, int file) {
  return plan().fault == "scratch" && (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDWR &&
         count(call) == plan().step;
}

void beforeReading(int file) {
  if (plan().fault != "cut" || plan().inputs.empty()) return;
  std::error_code error;
  const auto path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file), error);
  if (!path.string().starts_with(plan().inputs + "/") || count(path) != plan().step) return;
  resize_file(path, file_size(path) / 2);
}

}  // namespace

// Labels give these the C library's names without clashing with its declarations.
extern "C" {

int openFile(const char* path, int flags, mode_t mode) asm("open");
int openFile(const char* path, int flags, mode_t mode) {
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  if (unnamed && plan().nfs) return failWith(EOPNOTSUPP);
  if (unnamed || (flags & O_CREAT) != 0) {
    return change("open", kNeeds, SYS_openat, AT_FDCWD, path, flags, mode);
  }
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags));
}

ssize_t readAt(int file, void* data, size_t size, off_t offset) asm("pread");
ssize_t readAt(int file, void* data, size_t size, off_t offset) {
  if (failsOnScratch("pread", file)) return failWith(EIO);
  beforeReading(file);
  return syscall(SYS_pread64, file, data, size, offset);
}

ssize_t writeAt(int file, const void* data, size_t size, off_t offset) asm("pwrite");
ssize_t writeAt(int file, const void* data, size_t size, off_t offset) {
  if (failsOnScratch("pwrite", file)) return failWith(EIO);
  return change("pwrite", kNeeds, SYS_pwrite64, file, data, size, offset);
}

int claimSpace(int file, int mode, off_t offset, off_t size) asm("fallocate");
int claimSpace(int file, int mode, off_t offset, off_t size) {
  if (plan().nfs) return failWith(EOPNOTSUPP);
  return change("fallocate", kNeeds, SYS_fallocate, file, mode, offset, size);
}

int syncFile(int file) asm("fsync");
int syncFile(int /*file*/) { return findsNoRoom("fsync", kNeeds) ? failWith(ENOSPC) : 0; }

int makeFolder(const char* path, mode_t mode) asm("mkdir");
int makeFolder(const char* path, mode_t mode) {
  return change("mkdir", kNeeds, SYS_mkdirat, AT_FDCWD, path, mode);
}

int linkFile(int fromFolder, const char* from, int folder, const char* to, int flags) asm("linkat");
int linkFile(int fromFolder, const char* from, int folder, const char* to, int flags) {
  return change("linkat", kNeeds, SYS_linkat, fromFolder, from, folder, to, flags);
}

int moveAt(int fromFolder, const char* from, int folder, const char* to,
           unsigned flags) asm("renameat2");
int moveAt(int fromFolder, const char* from, int folder, const char* to, unsigned flags) {
  if (flags != 0 && plan().nfs) return failWith(EINVAL);
  return change("rename", kNeeds, SYS_renameat2, fromFolder, from, folder, to, flags);
}

int moveFile(const char* from, const char* to) asm("rename");
int moveFile(const char* from, const char* to) { return moveAt(AT_FDCWD, from, AT_FDCWD, to, 0); }

int removeAt(int folder, const char* path, int flags) asm("unlinkat");
int removeAt(int folder, const char* path, int flags) {
  return change("unlinkat", kFrees, SYS_unlinkat, folder, path, flags);
}
}
