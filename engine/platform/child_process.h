#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/platform/file.h"
#include "engine/task.h"

namespace quantscope {

/// Another program, with a line-based conversation on its standard input and output. It is killed,
/// with all that it has started, when this ends, and when our process does, however that ends.
class ChildProcess {
 public:
  /// `command` is looked up on the PATH. `variables` are NAME=VALUE, and override ours. The child
  /// finds `inherited` at the descriptors from kFirstInherited on. Throws FileError.
  ChildProcess(std::vector<std::string> command, std::vector<std::string> variables,
               const std::vector<const Descriptor*>& inherited = {});
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  static constexpr int kFirstInherited = 3;

  /// A child that has ended shows in the next read.
  void writeLine(std::string line);

  /// Nothing once the child has closed its output. It calls `task.advance` while it waits.
  std::optional<std::string> readLine(Task& task);

  /// Waits for its end. Empty if it succeeded, or else as "was killed" or "failed: its last words".
  std::string failure();

 private:
  /// A process group, led by a shell that kills it when a pipe from us hangs up. A parent-death
  /// signal would come when the spawning thread ends, and would spare grandchildren.
  class Group {
   public:
    Group();
    ~Group();
    Group(const Group&) = delete;
    Group& operator=(const Group&) = delete;

    int id() const { return leader_; }

   private:
    int leader_ = 0;
    Descriptor lifeline_;
  };

  Group group_;
  int id_ = 0;  ///< Zero once it is waited for.
  Descriptor socket_;
  Descriptor errors_;
  std::string pending_;
};

/// Starts a process that holds these files open until the result is closed, as it is however ours
/// ends. Their last close is then not ours to wait for. False where none can be started.
[[nodiscard]] Descriptor holdElsewhere(std::span<const Descriptor> files) noexcept;

}  // namespace quantscope
