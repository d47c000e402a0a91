#pragma once

#include <cstdint>
#include <functional>
#include <optional>

/// What the system grants this process.
namespace quantscope {

struct MemoryCap {
  char option;  ///< Of ulimit: 'v' for addresses, or 'd' for data.
  std::uint64_t bytes;
};

/// The lower of the two, if either is set.
std::optional<MemoryCap> memoryCap();

/// Whether a cap leaves less than `bytes`. By default, so little that it may explain any failure.
/// A signal handler may ask.
bool isMemoryShort(std::uint64_t bytes = std::uint64_t{96} << 20);

/// Gives the system the pages that the allocator holds free.
void returnFreeMemory();

/// Runs `action` while the calling thread sees only one processor.
void onOneProcessor(const std::function<void()>& action);

}  // namespace quantscope
