#include "app/window/job.h"

#include <QThread>

#include "tests/window/window_fixture.h"

namespace quantscope::test {
namespace {

class Jobs : public testing::Test {
 protected:
  Bridge bridge_{[](const DeviceInfo&) {}};
  Job job_{bridge_};
};

TEST_F(Jobs, WorkOffTheGuiThreadAndAnswerOnIt) {
  QThread* const gui = QThread::currentThread();
  QThread* worker = nullptr;
  job_.start([](Quantizer&, Task&) { return QThread::currentThread(); },
             [&](QThread* thread) {
               worker = thread;
               EXPECT_EQ(QThread::currentThread(), gui);
               EXPECT_FALSE(job_.isBusy());
             });
  EXPECT_TRUE(job_.isBusy());
  waitUntil([&] { return worker != nullptr; });
  EXPECT_NE(worker, gui);
}

TEST_F(Jobs, ANewerOneOrTheirEndDropsTheAnswer) {
  std::vector<int> answers;
  const auto note = [&](int answer) { answers.push_back(answer); };
  Job(bridge_).start([](Task&) { return 1; }, note);
  job_.start(
      [](Task& task) -> int {
        for (;; QThread::msleep(1)) task.advance(0);
      },
      note);
  job_.start([](Task&) { return 3; }, note);
  waitUntil([&] { return !job_.isBusy(); });
  EXPECT_THAT(answers, testing::ElementsAre(3));
}

TEST_F(Jobs, TellOfAFailure) {
  QString message;
  QObject::connect(&job_, &Job::failed, [&](const QString& text) { message = text; });
  job_.start([](Task&) -> int { throw FileError("a.bin", "is gone"); }, [](int) { FAIL(); });
  waitUntil([&] { return !job_.isBusy(); });
  EXPECT_EQ(message, "a.bin: is gone");
}

}  // namespace
}  // namespace quantscope::test
