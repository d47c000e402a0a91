#include "engine/analysis/estimator.h"

#include <tbb/info.h>

#include <algorithm>
#include <utility>

#include "engine/analysis/assignment.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

constexpr std::int64_t kMostSampled = std::int64_t{1} << 23;
constexpr std::int64_t kLeastOfTensor = 4096;

/// Those that some scheme may quantize. The sample then serves every recipe.
std::vector<std::size_t> quantizableTensorsOf(const Model& model) {
  std::vector<std::size_t> tensors;
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    if (isFloating(model.tensors()[i].type) && model.tensors()[i].elements() > 0) {
      tensors.push_back(i);
    }
  }
  return tensors;
}

std::int64_t weightsIn(const Model& model) {
  std::int64_t weights = 0;
  for (const TensorInfo& tensor : model.tensors()) weights += tensor.elements();
  return weights;
}

RowSample::Size sampleSizeFor(const Estimator::Outlook& outlook) {
  constexpr std::int64_t kLeastSaving = 16;
  constexpr std::int64_t kPiece = 1024;
  const auto fitsPieces = [](const Assignment& assignment) {
    const OptionalScheme& scheme = assignment.scheme;
    return !scheme || castTypeOf(*scheme) ||
           (scheme->blockSize > 0 && kPiece % scheme->blockSize == 0);
  };
  return {.weights = std::min(kMostSampled, weightsIn(*outlook.model) / kLeastSaving),
          .least = kLeastOfTensor,
          .piece = std::ranges::all_of(outlook.assignments, fitsPieces) ? kPiece : 0};
}

/// The tensors that an outlook lacks, by their scheme.
auto openTensorsOf(const Estimator::Outlook& outlook) {
  std::vector<std::pair<Scheme, std::vector<std::size_t>>> groups;
  for (std::size_t tensor = 0; tensor < outlook.results.size(); ++tensor) {
    const OptionalScheme& scheme = outlook.assignments[tensor].scheme;
    if (outlook.results[tensor] || !scheme) continue;
    auto group =
        std::ranges::find_if(groups, [&](const auto& one) { return one.first == *scheme; });
    if (group == groups.end()) group = groups.insert(group, {*scheme, {}});
    group->second.push_back(tensor);
  }
  return groups;
}

}  // namespace

Estimator::Estimator(int threads)
    : threads_(threads > 0 ? threads : tbb::info::default_concurrency()) {}

/// The times are rough, but the same for every run: nothing is timed.
bool Estimator::isWorthwhile(const Outlook& outlook, const Device& device) const {
  constexpr double kCostInThreadSecond = 2e9;  // See costPerWeight.
  constexpr double kThreadsOfGpu = 500;
  constexpr double kTurnedInSecond = 1e9;  // A few of its rows take a reading of the whole tensor.
  constexpr double kLeastSeconds = 0.05;
  constexpr double kLeastHeadStart = 4;
  const auto isSearched = [](const Assignment& one) { return one.scheme && searches(*one.scheme); };
  if (std::ranges::none_of(outlook.assignments, isSearched)) return false;

  const PreparedModel& model = *outlook.model;
  const RowSample::Size size = sampleSizeFor(outlook);
  const double share = static_cast<double>(size.weights) / static_cast<double>(weightsIn(model));
  double exact = 0;
  double sampled = 0;
  for (const auto& [scheme, tensors] : openTensorsOf(outlook)) {
    const double each = static_cast<double>(costPerWeight(scheme)) / kCostInThreadSecond;
    const bool isOnGpu = device.hasOwnMemory() && device.supports(scheme);
    for (const std::size_t tensor : tensors) {
      if (!RowSample::canTell(model, tensor, scheme)) return false;
      const auto weights = static_cast<double>(model.tensors()[tensor].elements());
      exact += weights * each / (isOnGpu ? kThreadsOfGpu : threads_);
      sampled += std::max(weights * share, static_cast<double>(size.least)) * each / threads_;
      if (model.tensors()[tensor].turned) sampled += weights / kTurnedInSecond;
    }
  }
  return exact >= std::max(kLeastSeconds, kLeastHeadStart * sampled);
}

/// Reading takes longer than searching the sample, and a GPU would be half done by then.
bool Estimator::isWorthReadingAhead(const Outlook& outlook, const Device& device) {
  constexpr std::int64_t kLargeModel = std::int64_t{1} << 31;
  const ModelPointer& model = outlook.model;
  if (!device.hasOwnMemory() || std::exchange(readAhead_, model).lock() == model) return false;
  return weightsIn(*model) >= kLargeModel &&
         std::ssize(model->tensors()) * kLeastOfTensor <= kMostSampled &&
         std::ranges::none_of(model->tensors(), &TensorInfo::turned);
}

void Estimator::readAhead(const Outlook& outlook, Task& task) {
  const std::scoped_lock lock(estimating_);
  sampleFor(outlook).estimate(quantizableTensorsOf(*outlook.model), parseScheme("int8"), task);
}

std::jthread Estimator::start(Outlook outlook, const Device& device, Task& task,
                              Quantizer::ResultSink sink) {
  const bool estimates = isWorthwhile(outlook, device);
  if (!estimates && !isWorthReadingAhead(outlook, device)) return {};
  auto work = [self = shared_from_this(), estimates, outlook = std::move(outlook),
               sink = std::move(sink)](Task own) {
    estimates ? sink(self->estimate(outlook, own)) : self->readAhead(outlook, own);
  };
  if (!device.hasOwnMemory()) {
    work(task.part(0));
    return {};
  }
  return std::jthread([work = std::move(work)](const std::stop_token& stop) {
    try {
      work(Task(stop, {}));
    } catch (const std::exception&) {
      return;  // The analysis has ended, or meets the same trouble and reports it.
    }
  });
}

RowSample& Estimator::sampleFor(const Outlook& outlook) {
  const RowSample::Size size = sampleSizeFor(outlook);
  if (!sample_ || model_.lock() != outlook.model || size_ != size) {
    model_ = outlook.model;
    size_ = size;
    sample_.emplace(*outlook.model, quantizableTensorsOf(*outlook.model), size,
                    DeviceOptions{DeviceChoice::Cpu, threads_});
  }
  return *sample_;
}

std::vector<ResultPointer> Estimator::estimate(Outlook outlook, Task& task) {
  const std::scoped_lock lock(estimating_);
  RowSample& sample = sampleFor(outlook);
  for (const auto& [scheme, tensors] : openTensorsOf(outlook)) {
    for (TensorResult& result : sample.estimate(tensors, scheme, task)) {
      const std::size_t tensor = result.tensor;
      result.weighted.reset();  // A few weights can make up most of its signal.
      // Its values may rule a tensor out, and the analysis will say why.
      result.sampled = result.assignment.scheme.has_value();
      result.assignment = result.sampled ? outlook.assignments[tensor]
                                         : keptAssignment(outlook.model->tensors()[tensor], {});
      outlook.results[tensor] = std::make_shared<TensorResult>(std::move(result));
    }
  }
  for (std::size_t tensor = 0; tensor < outlook.results.size(); ++tensor) {
    if (outlook.results[tensor]) continue;
    outlook.results[tensor] = std::make_shared<TensorResult>(
        TensorResult{.tensor = tensor, .assignment = outlook.assignments[tensor]});
  }
  return std::move(outlook.results);
}

Totals totalsOfEstimates(const PreparedModel& model, std::span<const ResultPointer> results) {
  Totals totals = totalsOf(model, results);
  const Statistics& all = totals.statistics;
  totals.statistics = {all.count, all.weightSquares, all.errorSquares, all.decodedSquares,
                       all.products};
  totals.weighted = totals.output = std::nullopt;
  totals.values = {};
  return totals;
}

}  // namespace quantscope
