#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "engine/platform/child_process.h"
#include "engine/platform/shared_memory.h"

namespace quantscope {

/// The runner's process, and the messages to and from it. docs/internals.md has the protocol.
class Connection {
 public:
  using Handler = std::function<void(const nlohmann::json&)>;

  /// Throws FileError.
  explicit Connection(std::int64_t slotBytes);

  const std::filesystem::path& python() const { return python_; }
  std::span<std::byte> slot() const { return slot_.bytes(); }

  /// False once the process has failed.
  bool isUsable() const { return usable_; }

  /// Hands each message of the runner to `handle`, until the request is done or has given an error.
  /// If `handle` or `task` throws, the runner is told to stop, and the next call waits for that.
  /// `meanwhile` runs first, while the runner is at work.
  void ask(nlohmann::json request, Task& task, const Handler& handle,
           const std::function<void()>& meanwhile = {});

  /// For `handle`.
  void send(nlohmann::json message);

 private:
  nlohmann::json receive(Task& task);

  std::filesystem::path python_;
  SharedMemory slot_;
  Descriptor archive_;
  ChildProcess process_;
  bool busy_ = false;
  bool usable_ = true;
};

}  // namespace quantscope
