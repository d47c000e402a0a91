#pragma once

#include <QObject>
#include <QSocketNotifier>

#include "engine/platform/signals.h"

namespace quantscope {

/// Turns a StopEvent into a Qt signal.
class StopSignals : public QObject {
  Q_OBJECT

 public:
  StopSignals() {
    connect(&notifier_, &QSocketNotifier::activated, this, [this] {
      if (event_.take()) emit received(stopSignal());
    });
  }

 signals:
  void received(int number);

 private:
  StopEvent event_;
  QSocketNotifier notifier_{event_.descriptor(), QSocketNotifier::Read};
};

}  // namespace quantscope
