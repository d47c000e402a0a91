// Random requests from several threads at once. The preset `tsan` watches them for races.

#include <gmock/gmock.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/inspect/heat_map.h"
#include "engine/session/open_model.h"
#include "engine/session/scheduler.h"
#include "tests/support/files.h"
#include "tests/support/random_case.h"

namespace quantscope::test {
namespace {

template <typename... Kinds>
bool isAnyOf(const Event& event) {
  return (std::holds_alternative<Kinds>(event) || ...);
}

class SchedulerStorm : public testing::Test {
 protected:
  static constexpr std::array kSchemes{"int4", "int3:tensor", "nf4:nested", "kbit2", "q8_0"};

  SchedulerStorm() {
    Quantizer quantizer({DeviceChoice::Cpu, 1});
    Task task;
    for (const char* scheme : kSchemes) {
      const auto results = quantizer.analyze(model_, {parseChoice(scheme)}, task);
      errors_[scheme] = totalsOf(*model_, results).statistics.errorSquares;
      shown_ = results.front();
    }
  }

  /// Makes one request, and sometimes stops it or waits for its end.
  void act(RandomCase& random, Scheduler& scheduler) {
    const char* scheme = random.oneOf(kSchemes);
    const Recipe recipe{parseChoice(scheme)};
    const auto heatMap = [this](Quantizer& quantizer, Task& task) {
      return heatMapOf(quantizer, model_, *shown_, Quantity::Error, {{0, 4}, {0, 8}}, {2, 2}, task);
    };
    const std::function<RequestId()> requests[] = {
        [&] { return scheduler.analyze(model_, recipe, random.between(0, 11)); },
        [&] { return scheduler.analyze(model_, recipe, {}); },
        [&] { return scheduler.open(path_); },
        [&] { return scheduler.bytes(model_, shown_, 0, {0, random.between(1, 999)}); },
        [&] { return scheduler.readings(model_, shown_, {0, random.between(1, 999)}); },
        [&] { return scheduler.sizeExport(model_, recipe, "hdf5"); },
        [&] { return scheduler.exportModel(model_, recipe, {folder_ / "out.h5", "", true}); },
        [&] { return scheduler.useDevice({DeviceChoice::Cpu, 2}); },
        [&] { return scheduler.onDevice(heatMap); },
        [&] { return scheduler.onHost([this](Task&) { return openModel(path_); }); }};
    const RequestId request = random.oneOf(requests)();
    scheduler.focus(random.between(0, 11));
    if (random.oneIn(4)) scheduler.stop(request);

    std::unique_lock lock(mutex_);
    schemes_[request] = scheme;
    if (random.oneIn(2)) ended_.wait(lock, [&] { return endings_.contains(request); });
  }

  void hear(RequestId request, Event heard) {
    using namespace event;
    const std::lock_guard lock(mutex_);
    EXPECT_FALSE(endings_.contains(request)) << "an event follows the last";
    if (isAnyOf<Planned, Results, Progressed>(heard)) return;
    endings_.emplace(request, std::move(heard));
    ended_.notify_all();
  }

  const std::filesystem::path path_ = dataPath("samples/safetensors/transformer_bf16.safetensors");
  const ModelPointer model_ = openModel(path_);
  const TemporaryFolder folder_;
  std::map<std::string, double> errors_;
  ResultPointer shown_;

  std::mutex mutex_;
  std::condition_variable ended_;
  std::map<RequestId, std::string> schemes_;
  std::map<RequestId, Event> endings_;
};

TEST_F(SchedulerStorm, EveryRequestEndsOnceWithItsOwnResult) {
  // Small enough that reading runs ahead of the device.
  const DeviceSetup setup{.limitsFor = [](const Backend&, int) {
    return WorkLimits{1 << 14, 0, 1 << 13, 1 << 13, 1 << 12, 1 << 10, 1 << 16};
  }};
  forRandomCases(5, [&](RandomCase& random) {
    schemes_.clear();
    endings_.clear();
    {
      Scheduler scheduler([this](RequestId id, Event event) { hear(id, std::move(event)); }, setup);
      schemes_[scheduler.useDevice({DeviceChoice::Cpu, 2})] = "";  // So that DeviceReady is an end.
      std::array<std::jthread, 3> users;
      for (std::jthread& user : users) {
        user = std::jthread([&, seed = random.between(0, INT32_MAX)] {
          RandomCase own(seed);
          for (int step = 0; step < 30; ++step) act(own, scheduler);
        });
      }
    }
    EXPECT_EQ(endings_.size(), schemes_.size());
    for (const auto& [request, ending] : endings_) {
      if (const auto* failed = std::get_if<event::Failed>(&ending))
        ADD_FAILURE() << failed->message;
      if (const auto* analyzed = std::get_if<event::Analyzed>(&ending)) {
        const double expected = errors_.at(schemes_[request]);
        EXPECT_NEAR(analyzed->totals.statistics.errorSquares, expected, 1e-6 * expected);
      }
    }
  });
}

}  // namespace
}  // namespace quantscope::test
