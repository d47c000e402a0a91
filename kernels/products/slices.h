#pragma once

#include "kernels/products/comparer.h"
#include "kernels/slice.h"

namespace quantscope {

inline std::vector<Slice> slicesOf(std::span<const CompareJob> jobs, std::uint32_t size) {
  std::vector<Slice> slices;
  for (std::size_t i = 0; i < jobs.size(); ++i) addSlices(slices, i, jobs[i].originals.count, size);
  return slices;
}

/// Adds up the slices' sums in order, and takes them out of the jobs' units.
inline std::vector<WeightedSquares> sumByJob(std::span<const CompareJob> jobs,
                                             std::span<const Slice> slices,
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
