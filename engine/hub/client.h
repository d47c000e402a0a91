#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "engine/hub/access.h"
#include "engine/task.h"

namespace quantscope::hub {

/// Where the body of a response goes.
struct Receiver {
  /// Called before each attempt. It gives the offset from which `take` wants the body.
  std::function<std::int64_t()> begin;
  std::function<void(std::string_view)> take;
  std::optional<std::int64_t> size;  ///< If it is known, a body that ends sooner has been cut.
};

/// Gets `path` below the endpoint. It follows redirects, gives the token only to the endpoint's own
/// scheme, host and port, and tries again after a cut connection or a busy server. Throws
/// Cancelled, or a FileError that names `subject`.
void fetch(const Access& access, const std::string& path, const std::string& subject,
           const Receiver& receiver, Task& task);

/// The same for a body of at most `mostBytes`.
std::string fetchText(const Access& access, const std::string& path, const std::string& subject,
                      std::int64_t mostBytes, Task& task);

/// A file's name as it stands in a URL.
std::string urlEncoded(std::string_view name);

}  // namespace quantscope::hub
