// Random requests from several threads at once. The preset `tsan` watches them for races.

#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <list>
#include <thread>

#include "engine/inspect/heat_map.h"
#include "engine/session/open_model.h"
#include "engine/session/requests.h"
#include "engine/session/scheduler.h"
#include "tests/support/files.h"
#include "tests/support/random_case.h"

namespace quantscope::test {
namespace {

class SchedulerStorm : public testing::Test {
 protected:
  static constexpr std::array kSchemes{"int4", "int3:tensor", "nf4:nested", "kbit2:search", "q8_0"};

  SchedulerStorm() {
    Quantizer quantizer({DeviceChoice::Cpu, 1});
    Task task;
    for (const char* scheme : kSchemes) {
      const auto results = quantizer.analyze(model_, {parseChoice(scheme)}, task);
      errors_[scheme] = totalsOf(*model_, results).statistics.errorSquares;
      shown_ = results.front();
    }
  }

  /// Makes one request, and sometimes stops it or waits for its end, which `endings` counts.
  void act(RandomCase& random, Scheduler& scheduler, std::atomic<int>& endings) {
    const char* scheme = random.oneOf(kSchemes);
    const Recipe recipe{parseChoice(scheme)};
    const auto end = [&endings] {
      ++endings;
      endings.notify_all();
    };
    const auto submit = [&](Queue queue, auto request) {
      const auto check = [end, expected = errors_.at(scheme)](const auto& result) {
        if constexpr (requires { result.totals; }) {
          EXPECT_NEAR(result.totals.statistics.errorSquares, expected, 1e-6 * expected);
        }
        end();
      };
      const auto fail = [end](const std::string& message) {
        ADD_FAILURE() << message;
        end();
      };
      return scheduler.submit(queue, std::move(request), check, {.stopped = end, .failed = fail});
    };
    const auto heatMap = [this](Quantizer& quantizer, Task& task) {
      return heatMapOf(quantizer, model_, *shown_, Quantity::Error, {{0, 4}, {0, 8}}, {2, 2}, task);
    };
    const Destination destination{folder_ / "out.h5", "", true};
    const std::function<RequestId()> requests[] = {
        [&] { return submit(Queue::Analysis, AnalyzeRequest{model_, recipe}); },
        [&] { return submit(Queue::Analysis, AnalyzeRequest{openModel(path_), recipe}); },
        [&] { return submit(Queue::Background, AnalyzeRequest{model_, recipe}); },
        [&] { return submit(Queue::Files, OpenRequest{path_}); },
        [&] { return submit(Queue::Views, ExportRequest{{model_, recipe}, destination, true}); },
        [&] { return submit(Queue::Outputs, ExportRequest{{model_, recipe}, destination}); },
        [&] { return submit(Queue::Analysis, scheduler.deviceRequest({DeviceChoice::Cpu, 2})); },
        [&] { return submit(Queue::Views, heatMap); }};
    const RequestId request = random.oneOf(requests)();
    if (random.oneIn(4)) scheduler.stop(request);
    if (random.oneIn(2)) endings.wait(0);
  }

  const std::filesystem::path path_ = dataPath("samples/safetensors/transformer_bf16.safetensors");
  const ModelPointer model_ = openModel(path_);
  const TemporaryFolder folder_;
  std::map<std::string, double> errors_;
  ResultPointer shown_;
};

TEST_F(SchedulerStorm, EveryRequestEndsOnceWithItsOwnResult) {
  // Small enough that reading runs ahead of the device.
  const DeviceSetup setup{.limitsFor = [](const Backend&, int) {
    return WorkLimits{1 << 14, 0, 1 << 13, 1 << 13, 1 << 12, 1 << 10, 1 << 16};
  }};
  forRandomCases(5, [&](RandomCase& random) {
    std::array<std::array<std::atomic<int>, 30>, 3> endings{};
    {
      Scheduler scheduler([](const DeviceInfo&) {}, setup);
      scheduler.submit(Queue::Analysis, scheduler.deviceRequest({DeviceChoice::Cpu, 2}),
                       [](const DeviceInfo&) {});
      std::list<std::jthread> users;
      for (auto& steps : endings) {
        users.emplace_back([&, seed = random.between(0, INT32_MAX)] {
          RandomCase own(seed);
          for (std::atomic<int>& step : steps) act(own, scheduler, step);
        });
      }
    }
    for (const auto& steps : endings) {
      for (const std::atomic<int>& step : steps) EXPECT_EQ(step.load(), 1);
    }
  });
}

}  // namespace
}  // namespace quantscope::test
