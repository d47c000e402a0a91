#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "engine/analysis/prepared_model.h"

namespace quantscope::test {

/// A model of any size whose weights are a function of their position. Its reads can be held up.
class FormulaModel : public Model {
 public:
  using Shapes = std::vector<std::pair<std::string, std::vector<std::int64_t>>>;

  /// The names must be in natural order.
  explicit FormulaModel(const Shapes& shapes);

  /// Later tensors have longer tails, and so a lower SQNR.
  static float weight(std::size_t tensor, std::int64_t index);

  void read(std::size_t tensor, std::int64_t offset, std::span<std::byte> out) const override;

  /// Makes reads wait for `release`, but for those of one tensor.
  void hold(std::optional<std::size_t> exempt = std::nullopt);
  void release();
  bool isWaiting() const { return waiting_ > 0; }

  void failFromNowOn() { failing_ = true; }
  bool wasReadOnItsOwnThread() const { return readOnOwnThread_; }
  std::int64_t bytesRead() const { return bytesRead_; }

 private:
  std::thread::id ownThread_ = std::this_thread::get_id();
  mutable std::mutex mutex_;
  mutable std::condition_variable released_;
  bool held_ = false;
  std::optional<std::size_t> exempt_;
  std::atomic<bool> failing_ = false;
  mutable std::atomic<int> waiting_ = 0;
  mutable std::atomic<bool> readOnOwnThread_ = false;
  mutable std::atomic<std::int64_t> bytesRead_ = 0;
};

}  // namespace quantscope::test
