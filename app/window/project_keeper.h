#pragma once

#include <QDeadlineTimer>
#include <QObject>
#include <QTimer>
#include <filesystem>
#include <functional>
#include <optional>

#include "app/window/project_saver.h"
#include "app/window/quality_meter.h"
#include "widgets/common/banner.h"

namespace quantscope {

class WorkArea;

/// Decides which project goes with what the user opens, brings its work back, and has it saved.
class ProjectKeeper : public QObject {
  Q_OBJECT

 public:
  /// Dialogs open over `window`.
  ProjectKeeper(Document& document, QualityMeter& meter, QWidget* window);

  /// Call it once, before anything is opened.
  void serve(WorkArea& workArea);

  /// From now on work is kept even if the user names no project. Without a path, it opens what was
  /// open last, or else the sample.
  void start(const std::optional<std::filesystem::path>& path);

  /// False for a comparison and a saved analysis.
  bool hasProject() const;

  /// Empty for the one that goes with the model.
  QString name() const;
  bool isFailing() const { return saver_.isFailing(); }

  /// Asks for a name if the project has none.
  void save();
  void saveAs() { saveAsThen({}); }

  /// Goes back to the setting of a new model, in a step that can be undone.
  void startAfresh();

  /// False if work is unsaved, because the disk refuses it.
  bool saveNow() { return saver_.saveNow(); }

  /// Then this offers another place, and calls `leave` unless the user cancels.
  void askBeforeLeaving(const std::function<void()>& leave);

 signals:
  /// Whether there is a project, its name, or whether saving fails.
  void changed();
  void noticed(const QString& message);
  void recovered(const QString& message);

  /// What can be done about the failure or the notice that the document has just announced.
  void offered(const QList<quantscope::Banner::Offer>& offers);

 private:
  /// What did not survive its last opening.
  struct Casualty {
    std::filesystem::path model;
    std::filesystem::path project;  ///< May be empty.
  };

  void open(const std::filesystem::path& path);
  void request(const std::filesystem::path& file, std::optional<std::filesystem::path> model);
  std::filesystem::path fileFor(const std::filesystem::path& path) const;
  bool beginTrial(const std::filesystem::path& path);
  void endTrial();
  void adopt(const OpenedProject& opened);
  void offerToLocate(const OpenedProject& opened);
  void restoreView(const Project& project);
  QStringList chooseFile(const OpenedProject& opened);
  void announce(const OpenedProject& opened, QStringList lines);
  void noteFile();
  std::optional<Project> current();
  void saveAsThen(const std::function<void()>& next);
  void saveTo(const std::filesystem::path& path, const std::function<void()>& next);

  Document& document_;
  QualityMeter& meter_;
  QWidget* window_;
  WorkArea* workArea_ = nullptr;
  bool keepsUnnamed_ = false;

  std::optional<std::uint64_t> modelId_;
  std::filesystem::path location_;
  MeasuringBasis basis_;
  std::optional<Project> beforeComparison_;

  std::optional<project_folder::Claim> trial_;
  QTimer probation_;
  QDeadlineTimer trialEnd_;
  std::optional<Casualty> casualty_;
  ProjectSaver saver_;
};

}  // namespace quantscope
