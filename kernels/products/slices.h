#pragma once

#include <algorithm>

#include "kernels/products/comparer.h"

namespace quantscope {

/// The part of a CompareJob that one thread or thread block sums.
struct CompareSlice {
  std::uint32_t job = 0;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

inline std::vector<CompareSlice> slicesOf(std::span<const CompareJob> jobs, std::uint32_t size) {
  std::vector<CompareSlice> slices;
  for (std::uint32_t job = 0; job < jobs.size(); ++job) {
    const auto count = static_cast<std::uint32_t>(jobs[job].originals.count);
    for (std::uint32_t first = 0; first < count; first += size) {
      slices.push_back({job, first, std::min(first + size, count)});
    }
  }
  return slices;
}

/// Adds up the slices' sums in order, and takes them out of the jobs' units.
inline std::vector<WeightedSquares> sumByJob(std::span<const CompareJob> jobs,
                                             std::span<const CompareSlice> slices,
                                             const WeightedSquares* parts) {
  std::vector<WeightedSquares> sums(jobs.size());
  for (std::size_t i = 0; i < slices.size(); ++i) {
    const double perUnit = jobs[slices[i].job].perUnit;
    sums[slices[i].job].error += parts[i].error / (perUnit * perUnit);
    sums[slices[i].job].signal += parts[i].signal / (perUnit * perUnit);
  }
  return sums;
}

}  // namespace quantscope
