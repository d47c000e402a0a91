#pragma once

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cstddef>

namespace quantscope {

/// The bookkeeping of thousands of small tensors is shared out in parts of so many.
constexpr std::size_t kTensorsInPart = 128;

/// Calls `work(first, count)` for each part of `tensors`. The parts do not depend on the threads.
template <class Work>
void inParts(tbb::task_arena& threads, std::size_t tensors, const Work& work) {
  const auto workOn = [&](std::size_t part) {
    const std::size_t first = part * kTensorsInPart;
    work(first, std::min(kTensorsInPart, tensors - first));
  };
  const std::size_t parts = (tensors + kTensorsInPart - 1) / kTensorsInPart;
  threads.execute([&] { tbb::parallel_for(std::size_t{0}, parts, workOn); });
}

/// Calls `work(index)` for each. A few stay on the calling thread, as the others may be reading.
template <class Work>
void inParallel(tbb::task_arena& threads, std::size_t tensors, const Work& work) {
  const auto each = [&](std::size_t first, std::size_t count) {
    for (std::size_t i = first; i < first + count; ++i) work(i);
  };
  tensors > 8 * kTensorsInPart ? inParts(threads, tensors, each) : each(0, tensors);
}

}  // namespace quantscope
