#include "kernels/cuda/batch.h"

#include <algorithm>
#include <numeric>

namespace quantscope::cuda {
namespace {

/// This bounds the scratch memory, as kMostJobs does.
constexpr std::int64_t kMostStagedBytes = 128 << 20;

constexpr std::int64_t kSmallestSlice = 1 << 15;
constexpr std::int64_t kSliceForEachJob = 1 << 12;

}  // namespace

bool Batch::full() const {
  return jobs_.size() >= kMostJobs || staging_.bytes() >= kMostStagedBytes;
}

void Batch::clear() {
  jobs_.clear();
  staging_.clear();
}

/// More slices even out the load, but each that measures has its counters to clear and flush.
std::int64_t Batch::sliceWeights(Output output, std::int64_t cost) const {
  // The slices of one job are all alike, and so end together.
  const std::int64_t measuring = jobs_.size() == 1 ? 6 : 12;
  const std::int64_t perMultiprocessor = output == Output::Errors ? measuring : 32;
  // Many small jobs come with more of their kind, whose launches fill the device beside this one.
  const std::int64_t ofCrowd =
      output == Output::Errors ? kSliceForEachJob * std::ssize(jobs_) / cost : 0;
  std::int64_t weights = 0;
  for (const DeviceJob& job : jobs_) weights += std::int64_t{job.grid.rows} * job.grid.columns;
  return std::max(
      {kSmallestSlice, ofCrowd, ceilDiv(weights, perMultiprocessor * multiprocessors_)});
}

void Batch::cutIntoSlices(Output output, std::int64_t cost) {
  const int threads = output == Output::Errors ? kAnalyzeThreads : kEncodeThreads;
  const std::int64_t target = sliceWeights(output, cost);
  cuts_.clear();
  sliceCount_ = 0;
  std::vector<std::uint32_t> order(jobs_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(),
                        [&](std::uint32_t index) { return jobs_[index].aligned; });
  for (const std::uint32_t index : order) {
    DeviceJob& job = jobs_[index];
    // The aligned kernel finds the spreads of nested scales itself, so it takes whole groups.
    const std::int64_t step = std::lcm<std::int64_t>(threads >> job.teamShift,
                                                     job.spreads && job.aligned ? kNestedGroup : 1);
    const std::int64_t each =
        roundUp(ceilDiv(target, std::int64_t{job.grid.blockSize} << job.grid.bandShift), step);
    const std::int64_t blocks = job.grid.blockCount();
    cuts_.push_back({index, static_cast<std::uint32_t>(std::min(each, blocks))});
    job.firstSlice = sliceCount_;
    job.sliceCount = static_cast<std::uint32_t>(ceilDiv(blocks, each));
    sliceCount_ += job.sliceCount;
  }
}

void Batch::sendJobs(Launch& launch) {
  slices_.clear();
  for (const auto& [job, blocks] : cuts_)
    addSlices(slices_, job, jobs_[job].grid.blockCount(), blocks);
  const std::size_t jobBytes = jobs_.size() * sizeof(DeviceJob);
  const std::size_t bytes = jobBytes + slices_.size() * sizeof(Slice);
  auto* tables = hostJobs_.hold<std::byte>(bytes);
  auto* sent = deviceJobs_.hold<std::byte>(bytes);
  std::copy(jobs_.begin(), jobs_.end(), reinterpret_cast<DeviceJob*>(tables));
  std::copy(slices_.begin(), slices_.end(), reinterpret_cast<Slice*>(tables + jobBytes));
  check(cudaMemcpyAsync(sent, tables, bytes, cudaMemcpyHostToDevice, stream()));
  launch.jobs = reinterpret_cast<const DeviceJob*>(sent);
  launch.slices = reinterpret_cast<const Slice*>(sent + jobBytes);
}

Launch Batch::prepare(Output output) {
  Launch launch{.jobCount = static_cast<std::uint32_t>(jobs_.size()), .sliceCount = sliceCount_};
  if (jobs_.size() == 1 && sliceCount_ > 0) {
    launch.onlyJob = jobs_.front();
    launch.blocksPerSlice = cuts_.front().blocksPerSlice;
  } else {
    sendJobs(launch);
  }
  for (const DeviceJob& job : jobs_) {
    if (job.aligned) launch.alignedSliceCount += job.sliceCount;
    launch.widestWeight = std::max<std::uint32_t>(launch.widestWeight, bytesOf(job.type));
  }
  // Block maxima for nested scales leave their sums here too, to no purpose.
  launch.exactSums = exactSums_.hold<ExactSum>(sliceCount_ + 1);
  if (output == Output::Nothing) return launch;

  launch.counters = counters_.hold<std::uint32_t>(kMostJobs * kJobCounterCount);
  if (!countersAreZero_) {
    check(
        cudaMemsetAsync(launch.counters, 0, static_cast<std::size_t>(counters_.size()), stream()));
  }
  launch.reports = reports_.hold<Report>(jobs_.size());
  if (output == Output::Errors) launch.sums = sums_.hold<Sums>(sliceCount_ + 1);
  if (output == Output::Profile) launch.profileSums = sums_.hold<ProfileSums>(sliceCount_ + 1);
  return launch;
}

std::span<const Report> Batch::run(Output output, std::int64_t cost,
                                   const std::function<void(const Launch&)>& start) {
  cutIntoSlices(output, cost);
  Launch launch = prepare(output);
  const bool reports = output != Output::Nothing;
  if (reports) countersAreZero_ = false;
  if (launch.sliceCount > 0) start(launch);
  if (output != Output::Sum) launch.exactSums = nullptr;
  if (reports) launchReport(launch, stream());
  check(cudaGetLastError());
  staging_.fetch();
  check(cudaStreamSynchronize(stream()));
  if (!reports) return {};
  countersAreZero_ = true;
  return {launch.reports, jobs_.size()};
}

}  // namespace quantscope::cuda
