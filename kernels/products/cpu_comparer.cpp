#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/products/slices.h"

namespace quantscope {
namespace {

constexpr std::uint32_t kSliceWeights = 1 << 17;
constexpr std::int64_t kStep = 512;
constexpr std::int64_t kLanes = 16;
using Step = std::array<float, kStep>;

void fillImportance(const CompareJob& job, std::int64_t first, std::int64_t count, float* out) {
  const std::int64_t size = std::ssize(job.importance);
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t weight = job.firstWeight + first + done;
    const std::int64_t index = weight / job.run % size;
    const std::int64_t length =
        std::min(count - done, job.run == 1 ? size - index : job.run - weight % job.run);
    if (job.run == 1) {
      std::copy_n(&job.importance[index], length, out + done);
    } else {
      std::fill_n(out + done, length, job.importance[index]);
    }
    done += length;
  }
}

/// Loops of fixed length over separate sums, which the compiler turns into vector code.
double weightedSquares(const Step& values, const Step& importance, float perUnit) {
  std::array<float, kLanes> sums = {};
  for (std::int64_t first = 0; first < kStep; first += kLanes) {
    for (std::int64_t lane = 0; lane < kLanes; ++lane) {
      const float scaled = values[first + lane] * perUnit;
      sums[lane] += importance[first + lane] * scaled * scaled;
    }
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

WeightedSquares compareSlice(const CompareJob& job, const Slice& slice, FloatType operands) {
  WeightedSquares sums;
  Step weights;
  Step errors;
  Step importance;
  for (std::int64_t first = slice.begin; first < slice.end; first += kStep) {
    const std::int64_t count = std::min(kStep, slice.end - first);
    if (count < kStep) weights = errors = importance = Step();
    widen(job.originals.slice(first, count), weights.data());
    std::copy_n(job.decoded + first, count, errors.data());
    if (job.roundsDecoded) {
      Step rounded;
      narrow(errors, job.originals.type, rounded.data());
      widen({rounded.data(), job.originals.type, kStep}, errors.data());
    }
    for (std::int64_t i = 0; i < kStep; ++i) errors[i] = weights[i] - errors[i];
    fillImportance(job, first, count, importance.data());
    sums.error += weightedSquares(errors, importance, job.perUnit);
    sums.signal += weightedSquares(weights, importance, job.perUnit);

    const auto store = [&](const Step& values, void* to) {
      if (to == nullptr) return;
      narrow(std::span(values).first(count), operands,
             static_cast<char*>(to) + first * bytesOf(operands));
    };
    store(errors, job.errors);
    store(weights, job.weights);
  }
  return sums;
}

class CpuComparer final : public Comparer {
 public:
  std::vector<WeightedSquares> compare(std::span<const CompareJob> jobs,
                                       FloatType operands) override {
    const std::vector<Slice> slices = slicesOf(jobs, kSliceWeights);
    std::vector<WeightedSquares> parts(slices.size());
    tbb::parallel_for(std::size_t{0}, slices.size(), [&](std::size_t i) {
      parts[i] = compareSlice(jobs[slices[i].job], slices[i], operands);
    });
    return sumByJob(jobs, slices, parts.data());
  }
};

}  // namespace

std::unique_ptr<Comparer> makeCpuComparer() { return std::make_unique<CpuComparer>(); }

}  // namespace quantscope
