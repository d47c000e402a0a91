#pragma once

#include <QObject>
#include <vector>

#include "app/window/document.h"

namespace quantscope {

class QualityMeter;
class RefineActions;

/// Carries out an export from the window: refines what is missing, frees the runner's memory for
/// the trial, and writes.
class ExportWriter : public QObject {
  Q_OBJECT

 public:
  ExportWriter(Document& document, RefineActions& refinement, QualityMeter& meter);

  /// `plan` is the dry run of `request`.
  void start(ExportRequest request, const ExportPlan& plan, bool refines);
  void stop() { working_.stop(); }

  /// As `stop`, but nothing more is heard of it.
  void drop();
  bool isBusy() const { return working_.isBusy(); }

 signals:
  /// As "Refining".
  void activityChanged(const QString& activity);
  void progressed(quantscope::Progress progress);
  void written(const quantscope::ExportPlan& plan);

  /// It was stopped or has failed, and has left nothing.
  void interrupted(const QString& why);

 private:
  void refineAndWrite();
  void makeRoomAndWrite(const std::vector<ResultPointer>& results);
  void write(const std::vector<ResultPointer>& results);
  void giveUp(const QString& why);

  Document& document_;
  RefineActions& refinement_;
  QualityMeter& meter_;
  ExportRequest request_;
  std::vector<ResultPointer> plain_;
  bool isTried_ = false;
  bool isWriting_ = false;  ///< Whether that is what `working_` does.
  RequestTracker working_{document_.scheduler()};
};

}  // namespace quantscope
