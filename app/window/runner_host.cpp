#include "app/window/runner_host.h"

#include <utility>
#include <variant>

#include "engine/runner/installation.h"

namespace quantscope {

RunnerHost::RunnerHost(Scheduler& scheduler) : scheduler_(scheduler) {
  connect(&installing_, &RequestTracker::progressed, this, &RunnerHost::progressed);
  connect(&installing_, &RequestTracker::failed, this, &RunnerHost::finishInstalling);
  connect(&installing_, &RequestTracker::stopped, this, [this] { finishInstalling({}); });
  lookForInstallation();
}

const std::shared_ptr<Runner>& RunnerHost::runner() {
  if (!runner_) runner_ = std::make_shared<Runner>(options_);
  return runner_;
}

void RunnerHost::release() {
  endProcess();
  emit released();
}

/// The queue's thread lets go of it last, since the end of a process with a GPU takes a while.
void RunnerHost::endProcess() {
  if (!runner_) return;
  scheduler_.submit(
      Queue::Network, [runner = std::exchange(runner_, {})](Task&) { return std::monostate(); },
      [](std::monostate) {});
}

void RunnerHost::setTrust(bool trustsCode) {
  if (std::exchange(options_.trustsCode, trustsCode) != trustsCode) release();
}

void RunnerHost::lookForInstallation() {
  try {
    installed_ = findInstallation().isUsable();
  } catch (const FileError& error) {
    installed_ = false;
    failure_ = QString::fromUtf8(error.what());
  }
}

void RunnerHost::install() {
  if (isInstalling()) return;
  failure_.clear();
  installing_.start(
      Queue::Network,
      [](Task& task) {
        installRunner(task);
        return std::monostate();
      },
      [this](std::monostate) { finishInstalling({}); });
  emit changed();
}

void RunnerHost::finishInstalling(const QString& failure) {
  failure_ = failure;
  lookForInstallation();
  emit changed();
}

}  // namespace quantscope
