#pragma once

#include <QObject>
#include <filesystem>
#include <functional>

#include "app/window/quality_meter.h"

class QAction;

namespace quantscope {

struct CalibrationResult;

/// Calibrates the open model and loads the result. The file goes into the user's data folder, so
/// that a recipe which names it keeps working. It also opens and saves calibrations.
class CalibrationActions : public QObject {
  Q_OBJECT

 public:
  CalibrationActions(Document& document, QualityMeter& meter, QWidget* window);

  /// The first calibrates with one click.
  const QList<QAction*>& actions() const { return actions_; }

  bool isBusy() const { return calibrating_.isBusy(); }
  void stop() { calibrating_.stop(); }

  /// Shows what the runner needs first, if it needs anything.
  bool isRunnerReady();

 signals:
  void busyChanged();

  /// Also if the user chooses no input, or the model cannot be started.
  void stopped();
  void progressed(quantscope::Progress progress);
  void noticed(const QString& message);
  void failed(const QString& message);

 private:
  using PathReceiver = std::function<void(const std::filesystem::path&)>;

  QAction* add(const QString& name, const QString& text, const QString& toolTip,
               const std::function<void()>& run);
  void enableActions();
  bool readsText() const;

  /// Calls `next` once it is known what the model reads, for which the runner may have to open it.
  void whenInputIsKnown(std::function<void()> next);
  void followMeter();
  void chooseInput();
  void calibrate(const std::filesystem::path& input);
  void adopt(const CalibrationResult& result);
  void load(const std::filesystem::path& file, const QString& what);

  void askWhereToSave(const QString& title, const QString& suffix, const PathReceiver& receiver);
  void saveCopy(const std::filesystem::path& path);
  void saveImportance(const std::filesystem::path& path);

  Document& document_;
  QualityMeter& meter_;
  QWidget* window_;
  QList<QAction*> actions_;
  QAction* calibrate_;
  QAction* calibrateOn_;
  QAction* open_;
  QAction* save_;
  QAction* saveImportance_;
  std::function<void()> next_;
  RequestTracker calibrating_{document_.scheduler()};
  RequestTracker saving_{document_.scheduler()};
};

}  // namespace quantscope
