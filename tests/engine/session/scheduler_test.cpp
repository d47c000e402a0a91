#include "engine/session/scheduler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <optional>
#include <thread>

#include "engine/session/open_model.h"
#include "engine/session/requests.h"
#include "tests/engine/analysis/pretend_gpu.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

/// The future throws Cancelled for a stop, and std::runtime_error for a failure.
template <class Result, class Request>
std::future<Result> submitTo(Scheduler& scheduler, Queue queue, Request request,
                             RequestId* id = nullptr) {
  const auto promise = std::make_shared<std::promise<Result>>();
  const RequestId submitted = scheduler.submit(
      queue, std::move(request),
      [promise](Result result) { promise->set_value(std::move(result)); },
      {.stopped = [promise] { promise->set_exception(std::make_exception_ptr(Cancelled())); },
       .failed =
           [promise](const std::string& why) {
             promise->set_exception(std::make_exception_ptr(std::runtime_error(why)));
           }});
  if (id) *id = submitted;
  return promise->get_future();
}

class SchedulerTest : public testing::Test {
 protected:
  static constexpr WorkLimits kSmallBatches{1 << 20, 0,       1 << 20, 1 << 12,
                                            1 << 10, 1 << 10, 1 << 24};

  /// Of a long request, and of the live analyses that came meanwhile.
  struct Trial {
    std::string output;
    std::vector<double> progress;
    int kernelCalls = 0;
    int interruptions = 0;
  };
  using LongRequest = std::function<std::string(Quantizer&, Task&)>;

  /// Submits an analysis at every report of progress, and expects it to end before the request
  /// does.
  Trial runInterrupted(const LongRequest& request, const ModelPointer& other,
                       const std::vector<Recipe>& recipes, int callsUntilFailure = -1) {
    Trial run;
    GpuState gpu{.capacity = capacity_};
    Scheduler scheduler([](const DeviceInfo&) {}, pretendSetup(gpu, kSmallBatches));
    int callsOfAnalyses = 0;
    std::vector<std::future<double>> analyses;
    const auto interrupt = [&](Progress now) {
      if (now.total == 0) return;
      run.progress.push_back(static_cast<double>(now.done));
      if (recipes.empty()) return;
      const Recipe& recipe = recipes[analyses.size() % recipes.size()];
      analyses.push_back(submitTo<double>(
          scheduler, Queue::Analysis,
          [&, first = analyses.empty()](Quantizer& quantizer, Task& task) {
            if (first) gpu.callsUntilFailure = callsUntilFailure;
            const int before = gpu.kernelCalls;
            const Totals totals = AnalyzeRequest{other, recipe}(quantizer, task).totals;
            callsOfAnalyses += gpu.kernelCalls - before;
            return totals.statistics.errorSquares;
          }));
      // The one before has had a batch's time to get the device.
      if (analyses.size() > 2 && analyses[analyses.size() - 3].wait_for(std::chrono::seconds(0)) ==
                                     std::future_status::ready) {
        ++run.interruptions;
      }
    };
    run.output = submitTo<std::string>(scheduler, Queue::Outputs, [&](Quantizer& quantizer, Task&) {
                   Task task({}, interrupt);
                   return request(quantizer, task);
                 }).get();
    Quantizer plain({DeviceChoice::Cpu, 1});
    for (std::size_t i = 0; i < analyses.size(); ++i) {
      const AnalyzeRequest same{other, recipes[i % recipes.size()]};
      const double expected = same(plain, task_).totals.statistics.errorSquares;
      EXPECT_NEAR(analyses[i].get(), expected, 1e-6 * expected);
    }
    run.kernelCalls = gpu.kernelCalls - callsOfAnalyses;
    return run;
  }

  LongRequest exporting(const char* scheme, const char* format = "") {
    return [this, scheme, format](Quantizer& quantizer, Task& task) {
      const Destination destination{folder_ / "out.safetensors", format, true};
      ExportRequest{{model_, {parseChoice(scheme)}}, destination}(quantizer, task);
      return readFile(destination.path);
    };
  }

  const std::filesystem::path path_ = dataPath("samples/safetensors/transformer_f32.safetensors");
  const ModelPointer model_ = openModel(path_);
  const Recipe recipe_{parseChoice("int4")};
  const TemporaryFolder folder_;
  std::int64_t capacity_ = 0;
  Task task_;
};

TEST_F(SchedulerTest, OpensAndStopsWhileTheDeviceStartsAndThenRunsOnIt) {
  std::promise<void> start;
  std::vector<std::string> announced;
  Scheduler scheduler([&](const DeviceInfo& device) { announced.push_back(device.whyCpu); },
                      {[&]() -> std::unique_ptr<Device> {
                        start.get_future().wait();
                        throw DeviceError("no GPU here");
                      }});
  auto device = submitTo<DeviceInfo>(scheduler, Queue::Analysis,
                                     scheduler.deviceRequest({DeviceChoice::Auto, 1}));
  const AnalyzeRequest request{model_, recipe_};
  for (const Queue queue : {Queue::Analysis, Queue::Views}) {
    RequestId id = 0;
    auto stopped = submitTo<AnalysisResult>(scheduler, queue, request, &id);
    scheduler.stop(id);
    EXPECT_THROW(stopped.get(), Cancelled);
  }
  auto analysis = submitTo<AnalysisResult>(scheduler, Queue::Views, request);
  EXPECT_TRUE(submitTo<ModelPointer>(scheduler, Queue::Files, OpenRequest{path_}).get());
  EXPECT_THROW(submitTo<ModelPointer>(scheduler, Queue::Files, OpenRequest{folder_ / "gone"}).get(),
               std::runtime_error);

  start.set_value();
  EXPECT_EQ(device.get().whyCpu, "no GPU here");
  EXPECT_EQ(analysis.get().device.backend, "cpu");
  EXPECT_THAT(announced, testing::ElementsAre("no GPU here"));
}

TEST_F(SchedulerTest, StartsTheDeviceLazilyAndServesTheFocusFirstAndAlone) {
  Scheduler scheduler([](const DeviceInfo&) {});
  std::vector<ResultPointer> first;
  submitTo<AnalysisResult>(scheduler, Queue::Analysis, [&](Quantizer& quantizer, Task& task) {
    const AnalyzeRequest request{model_, recipe_, [] { return std::optional<std::size_t>(4); }};
    return request(quantizer, task, [&](std::span<const ResultPointer> some) {
      if (first.empty()) first.assign(some.begin(), some.end());
    });
  }).get();
  ASSERT_EQ(first.size(), 1);
  EXPECT_EQ(first[0]->tensor, 4);
}

TEST_F(SchedulerTest, ExportsOnTheDeviceBeforeOneThatFailed) {
  Scheduler scheduler([](const DeviceInfo&) {},
                      {[]() -> std::unique_ptr<Device> { throw DeviceError("no GPU here"); }});
  const auto use = [&](DeviceChoice choice) {
    return submitTo<DeviceInfo>(scheduler, Queue::Analysis, scheduler.deviceRequest({choice, 1}));
  };
  use(DeviceChoice::Cpu);
  EXPECT_THROW(use(DeviceChoice::Cuda).get(), std::runtime_error);
  const ExportRequest request{{model_, recipe_}, {folder_ / "out.h5"}};
  const ExportPlan plan = submitTo<ExportPlan>(scheduler, Queue::Outputs, request).get();
  EXPECT_EQ(std::filesystem::file_size(folder_ / "out.h5"), plan.fileBytes);
}

TEST_F(SchedulerTest, ALongRequestPausesForAnalysesAndRepeatsNothing) {
  const LongRequest planning = [this](Quantizer& quantizer, Task& task) {
    const Constraints constraints{.candidates = {parseScheme("int3"), parseScheme("kbit2:fit")}};
    const auto planner = MeasureCandidatesRequest{model_, constraints}(quantizer, task);
    return std::to_string(planner->plan({.bits = 8}).cost.loss);
  };
  // Another search would drop the export's stored bytes, and another model its weights.
  const std::vector<Recipe> recipes{{parseChoice("int5:search")}, recipe_};
  for (const LongRequest& request : {exporting("int3:search"), planning}) {
    const Trial alone = runInterrupted(request, model_, {});
    for (const ModelPointer& other : {model_, openModel(path_)}) {
      const Trial run = runInterrupted(request, other, recipes);
      EXPECT_GT(run.interruptions, 5);
      EXPECT_TRUE(run.output == alone.output);
      EXPECT_TRUE(std::ranges::is_sorted(run.progress));
      EXPECT_LE(run.kernelCalls, alone.kernelCalls);
    }
  }
}

TEST_F(SchedulerTest, APausedExportGoesOnWhereAnAnalysisHasLeftAFailingGpu) {
  capacity_ = 1 << 24;
  // A container would state the errors, whose last digits depend on the device.
  const LongRequest request = exporting("int3", "simulated");
  const Trial alone = runInterrupted(request, model_, {});
  for (const int callsUntilFailure : {-1, 3}) {
    const Trial run = runInterrupted(request, openModel(path_), {recipe_}, callsUntilFailure);
    EXPECT_TRUE(run.output == alone.output) << callsUntilFailure;
  }
}

}  // namespace
}  // namespace quantscope::test
