#include "app/window/request_tracker.h"

#include <QThread>

#include "tests/window/window_fixture.h"

namespace quantscope::test {
namespace {

class RequestTrackers : public testing::Test {
 protected:
  static int runForever(Task& task) {
    for (;; QThread::msleep(1)) task.advance(0);
  }

  void awaitEnd() {
    waitUntil([this] { return !tracker_.isBusy(); });
  }

  Scheduler scheduler_{[](const DeviceInfo&) {}};
  RequestTracker tracker_{scheduler_};
};

TEST_F(RequestTrackers, WorkOffTheGuiThreadAndAnswerOnItInOrder) {
  QThread* const gui = QThread::currentThread();
  std::vector<int> heard;
  const auto hear = [&](int number) {
    heard.push_back(number);
    EXPECT_EQ(QThread::currentThread(), gui);
    EXPECT_EQ(tracker_.isBusy(), number < 3);
  };
  const auto count = [gui](Quantizer&, Task&, const auto& send) {
    EXPECT_NE(QThread::currentThread(), gui);
    send(1);
    send(2);
    return 3;
  };
  tracker_.startWithPartials<int>(Queue::Views, count, hear, hear);
  awaitEnd();
  EXPECT_THAT(heard, testing::ElementsAre(1, 2, 3));
}

TEST_F(RequestTrackers, ANewerRequestOrTheirEndDropsTheAnswer) {
  std::vector<int> answers;
  const auto note = [&](int answer) { answers.push_back(answer); };
  RequestTracker(scheduler_).start(Queue::Files, [](Task&) { return 1; }, note);
  tracker_.start(Queue::Files, runForever, note);
  tracker_.start(Queue::Files, [](Task&) { return 3; }, note);
  tracker_.add(Queue::Files, [](Task&) { return 4; }, note);
  awaitEnd();
  EXPECT_THAT(answers, testing::ElementsAre(3, 4));
}

TEST_F(RequestTrackers, TellOfAFailureAndOfAStop) {
  QStringList heard;
  QObject::connect(&tracker_, &RequestTracker::failed, [&](const QString& why) { heard << why; });
  QObject::connect(&tracker_, &RequestTracker::stopped, [&] { heard << "stopped"; });
  const auto fail = [](Task&) -> int { throw FileError("a.bin", "is gone"); };
  tracker_.start(Queue::Files, fail, [](int) { FAIL(); });
  awaitEnd();
  tracker_.start(Queue::Files, runForever, [](int) { FAIL(); });
  tracker_.stop();
  awaitEnd();
  EXPECT_THAT(heard, testing::ElementsAre("a.bin: is gone", "stopped"));
}

}  // namespace
}  // namespace quantscope::test
