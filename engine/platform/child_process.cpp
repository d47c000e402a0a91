#include "engine/platform/child_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "engine/platform/shared_memory.h"
#include "engine/text.h"
#include "kernels/platform/resources.h"

namespace quantscope {
namespace {

std::vector<char*> pointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

void addOurs(std::vector<std::string>& variables) {
  const std::vector<std::string> overriding = variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    const auto isSame = [&](const std::string& other) { return other.starts_with(name); };
    if (std::ranges::none_of(overriding, isSame)) variables.emplace_back(*entry);
  }
}

int waitFor(int child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

[[noreturn]] void failToStart(const std::string& program, int error) {
  throw FileError(program, "cannot be started: " + systemMessage(error));
}

/// The child finds `given` at the descriptors from 0 on. A `group` of zero starts a new one.
int spawn(std::vector<std::string> command, std::vector<std::string> variables,
          const std::vector<const Descriptor*>& given, int group) {
  std::vector<Descriptor> copies;  // Above the numbers that they get, so that none is overwritten.
  for (const Descriptor* one : given) {
    if (!copies.emplace_back(::fcntl(one->get(), F_DUPFD_CLOEXEC, given.size()))) {
      failToStart(command.front(), errno);
    }
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < std::ssize(copies); ++i) {
    ::posix_spawn_file_actions_adddup2(&actions, copies[i].get(), i);
  }
  // Outside our group, Ctrl-C reaches only us.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  ::posix_spawnattr_setpgroup(&attributes, group);
  int child = 0;
  const int error = ::posix_spawnp(&child, command.front().c_str(), &actions, &attributes,
                                   pointersTo(command).data(), pointersTo(variables).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) failToStart(command.front(), error);
  return child;
}

/// Gives the child's end. Unlike a pipe, a socket can be written to without the risk of SIGPIPE.
Descriptor connectTo(const std::string& program, Descriptor& ours) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    failToStart(program, errno);
  }
  ours = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

/// The OpenBLAS in Python's packages retries an allocation for ever. This notices a child that
/// stays silent, and at one size just below the cap on its memory.
class CapWatch {
 public:
  bool isStuck(int child) {
    constexpr std::uint64_t kLargestBuffer = std::uint64_t{132} << 20;
    if (!cap_) return false;
    std::array<std::uint64_t, 6> pages{};  // All come first, and those of data last.
    std::ifstream sizes(fmt::format("/proc/{}/statm", child));
    for (std::uint64_t& count : pages) sizes >> count;
    const std::uint64_t bytes =
        (cap_->option == 'v' ? pages.front() : pages.back()) * ::getpagesize();
    if (std::exchange(bytes_, bytes) != bytes) since_ = Clock::now();
    return bytes + kLargestBuffer > cap_->bytes && Clock::now() - since_ > std::chrono::seconds(10);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<MemoryCap> cap_ = memoryCap();
  std::uint64_t bytes_ = 0;
  Clock::time_point since_ = Clock::now();
};

}  // namespace

ChildProcess::Group::Group() {
  const std::string shell = "/bin/sh";
  const Descriptor theirs = connectTo(shell, lifeline_);
  leader_ = spawn({shell, "-c", "read line; kill -s KILL 0"}, {}, {&theirs, &theirs, &theirs}, 0);
}

ChildProcess::Group::~Group() {
  ::kill(-leader_, SIGKILL);
  waitFor(leader_);
}

ChildProcess::ChildProcess(std::vector<std::string> command, std::vector<std::string> variables,
                           const std::vector<const Descriptor*>& inherited)
    : errors_(memoryFile()) {
  const Descriptor theirs = connectTo(command.front(), socket_);
  std::vector<const Descriptor*> given{&theirs, &theirs, &errors_};
  given.insert(given.end(), inherited.begin(), inherited.end());
  addOurs(variables);
  id_ = spawn(std::move(command), std::move(variables), given, group_.id());
}

ChildProcess::~ChildProcess() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  waitFor(id_);
}

void ChildProcess::writeLine(std::string line) {
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::optional<std::string> ChildProcess::readLine(Task& task) {
  constexpr int kPatienceMilliseconds = 100;
  CapWatch watch;
  std::size_t end = 0;
  while ((end = pending_.find('\n')) == std::string::npos) {
    task.advance(0);
    if (id_ != 0 && watch.isStuck(id_)) ::kill(id_, SIGKILL);
    pollfd waiting{socket_.get(), POLLIN, 0};
    if (::poll(&waiting, 1, kPatienceMilliseconds) <= 0) continue;
    std::array<char, 1 << 14> piece{};
    const ssize_t count = ::read(socket_.get(), piece.data(), piece.size());
    if (count <= 0) return std::nullopt;
    pending_.append(piece.data(), count);
  }
  std::string line = pending_.substr(0, end);
  pending_.erase(0, end + 1);
  return line;
}

std::string ChildProcess::failure() {
  const int status = id_ == 0 ? 0 : waitFor(std::exchange(id_, 0));
  if (WIFSIGNALED(status)) {
    return WTERMSIG(status) == SIGKILL ? "was killed, as happens when memory runs out"
                                       : fmt::format("crashed with signal {}", WTERMSIG(status));
  }
  if (WEXITSTATUS(status) == 0) return {};
  std::string tail(500, '\0');
  const std::int64_t size = statusOf(errors_).value_or(FileStatus()).size;
  tail.resize(readAt(errors_, std::max<std::int64_t>(size - std::ssize(tail), 0),
                     std::as_writable_bytes(std::span(tail)))
                  .value_or(0));
  const std::string_view words = trimmed(tail);
  if (words.empty()) return fmt::format("failed with the status {}", WEXITSTATUS(status));
  return "failed: " + printable(words.substr(words.rfind('\n') + 1));
}

Descriptor holdElsewhere(std::span<const Descriptor> files) noexcept try {
  // It holds them until its input ends. With our output too, it would keep a pipeline waiting.
  Descriptor lifeline;
  const Descriptor input = connectTo("cat", lifeline);
  const Descriptor nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  std::vector<const Descriptor*> given{&input, &nowhere, &nowhere};
  for (const Descriptor& file : files) given.push_back(&file);
  std::thread(waitFor, spawn({"/bin/cat"}, {}, given, 0)).detach();
  return lifeline;
} catch (const std::exception&) {
  return Descriptor();
}

}  // namespace quantscope
