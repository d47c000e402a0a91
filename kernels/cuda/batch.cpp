#include "kernels/cuda/batch.h"

#include <algorithm>
#include <numeric>

namespace quantscope::cuda {
namespace {

// These bound the scratch memory.
constexpr std::size_t kMostJobs = 256;
constexpr std::int64_t kMostMirroredBytes = 128 << 20;

constexpr std::int64_t kSmallestSlice = 1 << 15;

}  // namespace

bool Batch::full() const {
  return jobs_.size() >= kMostJobs || mirror_.bytes() >= kMostMirroredBytes;
}

void Batch::clear() {
  jobs_.clear();
  mirror_.clear();
}

void Batch::cutIntoSlices(Measures measures) {
  // More slices even out the load, but each that measures has its counters to clear and flush.
  const std::int64_t perMultiprocessor = measures == Measures::Errors ? 6 : 16;
  const int threads = measures == Measures::Errors ? kAnalyzeThreads : kEncodeThreads;
  std::int64_t weights = 0;
  for (const Job& job : jobs_) weights += std::int64_t{job.grid.rows} * job.grid.columns;
  const std::int64_t target =
      std::max(kSmallestSlice, ceilDiv(weights, perMultiprocessor * multiprocessors_));

  slices_.clear();
  std::vector<std::uint32_t> order(jobs_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(),
                        [&](std::uint32_t index) { return jobs_[index].even; });
  for (const std::uint32_t index : order) {
    Job& job = jobs_[index];
    const std::int64_t blocks = job.grid.blockCount();
    const std::int64_t each =
        roundUp(ceilDiv(target, std::int64_t{job.grid.blockSize} << job.grid.bandShift),
                threads >> job.teamShift);
    job.firstSlice = static_cast<std::uint32_t>(slices_.size());
    for (std::int64_t first = 0; first < blocks; first += each) {
      slices_.push_back({index, static_cast<std::uint32_t>(first),
                         static_cast<std::uint32_t>(std::min(first + each, blocks))});
    }
    job.sliceCount = static_cast<std::uint32_t>(slices_.size()) - job.firstSlice;
  }
}

Launch Batch::send(Measures measures) {
  const std::size_t jobBytes = jobs_.size() * sizeof(Job);
  const std::size_t bytes = jobBytes + slices_.size() * sizeof(Slice);
  auto* orders = hostOrders_.hold<std::byte>(bytes);
  auto* sent = deviceOrders_.hold<std::byte>(bytes);
  std::copy(jobs_.begin(), jobs_.end(), reinterpret_cast<Job*>(orders));
  std::copy(slices_.begin(), slices_.end(), reinterpret_cast<Slice*>(orders + jobBytes));
  check(cudaMemcpyAsync(sent, orders, bytes, cudaMemcpyHostToDevice, stream_));

  Launch launch{reinterpret_cast<const Job*>(sent), reinterpret_cast<const Slice*>(sent + jobBytes),
                static_cast<std::uint32_t>(jobs_.size()),
                static_cast<std::uint32_t>(slices_.size())};
  for (const Job& job : jobs_) {
    if (job.even) launch.evenSliceCount += job.sliceCount;
    launch.widestWeight = std::max<std::uint32_t>(launch.widestWeight, bytesOf(job.type));
  }
  // The block maxima that nested scales start with leave their sums here too, to no purpose.
  launch.exactSums = exactSums_.hold<ExactSum>(slices_.size() + 1);
  if (measures == Measures::Nothing) return launch;

  launch.counters = counters_.hold<std::uint32_t>(kMostJobs * kCounterCount);
  if (!countersAreZero_) {
    check(cudaMemsetAsync(launch.counters, 0, static_cast<std::size_t>(counters_.size()), stream_));
  }
  launch.reports = reports_.hold<Report>(jobs_.size());
  if (measures == Measures::Errors) launch.sums = sums_.hold<Sums>(slices_.size() + 1);
  if (measures == Measures::Profile)
    launch.profileSums = sums_.hold<ProfileSums>(slices_.size() + 1);
  return launch;
}

std::span<const Report> Batch::run(Measures measures,
                                   const std::function<void(const Launch&)>& start) {
  cutIntoSlices(measures);
  Launch launch = send(measures);
  const bool reports = measures != Measures::Nothing;
  if (reports) countersAreZero_ = false;
  if (launch.sliceCount > 0) start(launch);
  if (measures != Measures::Survey) launch.exactSums = nullptr;
  if (reports) launchReport(launch, stream_);
  check(cudaGetLastError());
  mirror_.fetch();
  check(cudaStreamSynchronize(stream_));
  if (!reports) return {};
  countersAreZero_ = true;
  return {launch.reports, jobs_.size()};
}

}  // namespace quantscope::cuda
