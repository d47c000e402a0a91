#pragma once

#include <QObject>
#include <memory>

#include "app/window/request_tracker.h"
#include "engine/runner/runner.h"

namespace quantscope {

/// The window's Runner, with what the user must agree to first: its installation, and the code in a
/// model's folder. All that uses the runner goes on Queue::Network.
class RunnerHost : public QObject {
  Q_OBJECT

 public:
  explicit RunnerHost(Scheduler& scheduler);
  ~RunnerHost() override { endProcess(); }

  const std::shared_ptr<Runner>& runner();
  const RunnerOptions& options() const { return options_; }

  /// Ends the process after the requests made so far, which frees its memory. The next request
  /// starts another.
  void release();

  /// The consent holds until it is taken back, as it is for each model that is opened.
  void setTrust(bool trustsCode);

  bool isInstalled() const { return installed_; }
  bool isInstalling() const { return installing_.isBusy(); }

  /// Why the last installation did not finish, or nothing.
  const QString& installationFailure() const { return failure_; }

  /// Notices an installation that was made or removed elsewhere.
  void lookForInstallation();
  void install();
  void stopInstalling() { installing_.stop(); }

 signals:
  /// An installation has begun or ended.
  void changed();
  void progressed(quantscope::Progress progress);
  void released();

 private:
  void endProcess();
  void finishInstalling(const QString& failure);

  Scheduler& scheduler_;
  RunnerOptions options_;
  std::shared_ptr<Runner> runner_;
  bool installed_ = false;
  QString failure_;
  RequestTracker installing_{scheduler_};
};

}  // namespace quantscope
