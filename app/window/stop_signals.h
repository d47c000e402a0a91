#pragma once

#include <QObject>

namespace quantscope {

/// Turns SIGINT, SIGTERM and SIGHUP into a Qt signal while it lives, so that work in progress can
/// unwind and remove what it has half written. There may be only one.
class StopSignals : public QObject {
  Q_OBJECT

 public:
  StopSignals();
  ~StopSignals() override;

 signals:
  void received(int number);
};

}  // namespace quantscope
