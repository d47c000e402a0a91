#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "engine/analysis/row_sample.h"

namespace quantscope {

/// Tells from a RowSample what a long analysis of one model is going to find. It keeps the sample
/// for the next analysis, and its estimates nowhere.
class Estimator : public std::enable_shared_from_this<Estimator> {
 public:
  /// An analysis that is about to begin. The lists are by tensor.
  struct Outlook {
    ModelPointer model;
    std::span<const Assignment> assignments;
    std::vector<ResultPointer> results;  ///< Null where the device is needed.
  };

  /// Zero for every core.
  explicit Estimator(int threads);

  /// Gives `sink` a result for every tensor, unless `device` is as good as done by then or a sample
  /// cannot tell. A GPU leaves the host idle, so beside one this returns the thread that works. If
  /// there is nothing to estimate yet, that thread reads the sample of a large model ahead.
  std::jthread start(Outlook outlook, const Device& device, Task& task, Quantizer::ResultSink sink);

 private:
  bool isWorthwhile(const Outlook& outlook, const Device& device) const;
  bool isWorthReadingAhead(const Outlook& outlook, const Device& device);
  void readAhead(const Outlook& outlook, Task& task);
  RowSample& sampleFor(const Outlook& outlook);
  std::vector<ResultPointer> estimate(Outlook outlook, Task& task);

  int threads_;
  std::weak_ptr<const PreparedModel> readAhead_;
  std::mutex estimating_;                     ///< For what follows.
  std::weak_ptr<const PreparedModel> model_;  ///< These two are what the sample was drawn for.
  RowSample::Size size_;
  std::optional<RowSample> sample_;
};

/// The totals of what an Estimator gives, without those figures that only its exact part has.
Totals totalsOfEstimates(const PreparedModel& model, std::span<const ResultPointer> results);

}  // namespace quantscope
