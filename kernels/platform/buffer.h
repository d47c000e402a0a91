#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace quantscope {

/// Memory that frees itself. It must not outlive the back end that gave it.
using Buffer = std::unique_ptr<std::byte[], std::function<void(std::byte*)>>;

constexpr std::size_t kHugePage = 2 << 20;

/// Untouched memory that starts at a huge page, and that a child process does not inherit. Null
/// where the system refuses.
Buffer tryMapHugePages(std::size_t bytes);

}  // namespace quantscope
