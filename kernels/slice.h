#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace quantscope {

/// The weights or blocks of one job that a thread or a thread block takes.
struct Slice {
  std::uint32_t job = 0;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

/// Cuts a job of `count` weights or blocks into slices of `size`.
inline void addSlices(std::vector<Slice>& slices, std::size_t job, std::int64_t count,
                      std::int64_t size) {
  for (std::int64_t first = 0; first < count; first += size) {
    slices.push_back({static_cast<std::uint32_t>(job), static_cast<std::uint32_t>(first),
                      static_cast<std::uint32_t>(std::min(first + size, count))});
  }
}

}  // namespace quantscope
