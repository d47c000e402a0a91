#include "engine/session/scheduler.h"

#include <gmock/gmock.h>

#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include "tests/support/files.h"

namespace quantscope {
namespace {

/// Its GPU starts, and then fails, only once `startDevice` is called. Until then work must wait.
class SchedulerTest : public testing::Test {
 protected:
  ~SchedulerTest() override { startDevice(); }

  void startDevice() {
    if (!std::exchange(started_, true)) gate_.set_value();
  }

  template <class Wanted>
  Wanted await(RequestId request) {
    std::unique_lock lock(mutex_);
    const Wanted* found = nullptr;
    arrived_.wait_for(lock, std::chrono::minutes(1), [&] {
      for (const Event& event : events_[request]) {
        if (!found) found = std::get_if<Wanted>(&event);
      }
      return found != nullptr;
    });
    if (!found) throw std::runtime_error("the event never came");
    return *found;
  }

  ModelPointer open() {
    const auto path = test::dataPath("samples/safetensors/transformer_f32.safetensors");
    return await<event::Opened>(scheduler_->open(path)).model;
  }

  const Recipe recipe_{parseChoice("int4")};
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<RequestId, std::vector<Event>> events_;
  bool started_ = false;
  std::promise<void> gate_;
  std::shared_future<void> opened_ = gate_.get_future();
  std::unique_ptr<Scheduler> scheduler_ = std::make_unique<Scheduler>(
      [this](RequestId request, Event event) {
        const std::lock_guard lock(mutex_);
        events_[request].push_back(std::move(event));
        arrived_.notify_all();
      },
      DeviceSetup{[this]() -> std::unique_ptr<Device> {
        opened_.wait();
        throw DeviceError("no GPU here");
      }});
};

TEST_F(SchedulerTest, OpensPlansPagesAndStopsWhileTheDeviceIsBusy) {
  const RequestId device = scheduler_->useDevice({DeviceChoice::Auto, 1});
  const auto model = open();
  const RequestId older = scheduler_->analyze(model, recipe_, {});
  const RequestId newer = scheduler_->analyze(model, recipe_, {});
  await<event::Stopped>(older);
  const auto plan = await<event::Planned>(newer);

  Task task;
  const ResultPointer result =
      Quantizer({DeviceChoice::Cpu, 1}).analyzeTensor(model, 0, recipe_.defaultScheme, task);
  EXPECT_EQ(await<event::Bytes>(scheduler_->bytes(model, result, 0, {3, 40})).page.bytes.size(),
            37);
  EXPECT_EQ(await<event::Readings>(scheduler_->readings(model, result, {5, 9})).page.range.end, 9);
  await<event::Failed>(scheduler_->bytes(model, result, 99, {0, 1}));

  startDevice();
  EXPECT_EQ(await<event::DeviceReady>(device).device.whyCpu, "no GPU here");
  EXPECT_EQ(await<event::Analyzed>(newer).totals.bytes, plan.bytes);
}

TEST_F(SchedulerTest, StartsTheDeviceLazilyAndServesTheFocusFirstAndAlone) {
  const RequestId request = scheduler_->analyze(open(), recipe_, 0);
  scheduler_->focus(4);
  startDevice();
  await<event::Analyzed>(request);
  EXPECT_EQ(await<event::DeviceReady>(request).device.backend, "cpu");
  const auto first = await<event::Results>(request).results;
  ASSERT_EQ(first.size(), 1);
  EXPECT_EQ(first[0]->tensor, 4);
}

TEST_F(SchedulerTest, ExportsOnTheDeviceBeforeOneThatFailed) {
  startDevice();
  const test::TemporaryFolder folder;
  const auto model = open();
  scheduler_->useDevice({DeviceChoice::Cpu, 1});
  await<event::Failed>(scheduler_->useDevice({DeviceChoice::Cuda, 1}));
  const auto sized = await<event::ExportSized>(scheduler_->sizeExport(model, recipe_, "hdf5"));
  await<event::Exported>(scheduler_->exportModel(model, recipe_, {folder / "out.h5"}));
  EXPECT_EQ(std::filesystem::file_size(folder / "out.h5"), sized.plan.fileBytes);
}

TEST_F(SchedulerTest, HostWorkNeedsNoDeviceAndEndsInItsOutcomeOrItsFailure) {
  scheduler_->useDevice({DeviceChoice::Auto, 1});
  const RequestId done = scheduler_->onHost([](Task&) { return 42; });
  EXPECT_EQ(std::any_cast<int>(await<event::Done>(done).outcome), 42);
  const RequestId failed =
      scheduler_->onHost([](Task&) -> std::any { throw FileError("a.bin", "is gone"); });
  EXPECT_EQ(await<event::Failed>(failed).message, "a.bin: is gone");

  const RequestId waiting = scheduler_->onDevice([](Quantizer&, Task&) { return 0; });
  scheduler_->stop(waiting);
  await<event::Stopped>(waiting);
}

TEST_F(SchedulerTest, DeviceWorkMakesWayForAnalysesAndExportsAndThenStartsAnew) {
  startDevice();
  const auto model = open();
  const auto starts = std::make_shared<std::atomic<int>>(0);
  const RequestId background = scheduler_->onDevice([starts](Quantizer&, Task& task) {
    const int start = ++*starts;
    starts->notify_all();
    if (start == 3) return start;
    for (;; std::this_thread::yield()) task.advance(0);
  });
  starts->wait(0);
  await<event::Analyzed>(scheduler_->analyze(model, recipe_, {}));
  starts->wait(1);
  await<event::ExportSized>(scheduler_->sizeExport(model, recipe_, "hdf5"));
  EXPECT_EQ(std::any_cast<int>(await<event::Done>(background).outcome), 3);
}

TEST_F(SchedulerTest, EndsEveryRequestExactlyOnce) {
  startDevice();
  scheduler_->useDevice({DeviceChoice::Cpu, 1});
  const auto model = open();
  RequestId last = 0;
  for (int i = 1; i <= 100; ++i) {
    last = scheduler_->analyze(model, {parseChoice("int4:b" + std::to_string(8 * i))}, i % 12);
    if (i % 3 == 0) scheduler_->stop(last);
    if (i % 10 == 1)
      await<event::Analyzed>(i % 3 == 0 ? scheduler_->analyze(model, recipe_, 0) : last);
  }
  scheduler_.reset();

  const auto ends = [](const Event& event) {
    return std::holds_alternative<event::Analyzed>(event) ||
           std::holds_alternative<event::Stopped>(event);
  };
  for (RequestId request = 3; request <= last; ++request) {
    const std::vector<Event>& events = events_[request];
    ASSERT_EQ(std::count_if(events.begin(), events.end(), ends), 1);
    EXPECT_TRUE(ends(events.back()));
    EXPECT_TRUE(events.size() == 1 || std::holds_alternative<event::Planned>(events.front()));
  }
}

}  // namespace
}  // namespace quantscope
