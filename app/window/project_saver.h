#pragma once

#include <QObject>
#include <QTimer>
#include <functional>
#include <future>
#include <optional>

#include "app/window/project_folder.h"
#include "engine/saved/project_file.h"

namespace quantscope {

/// Writes a project soon after each change, off the GUI thread. Work that cannot go into the
/// project's own file goes into a spare one, and no file that another has written is replaced.
class ProjectSaver : public QObject {
  Q_OBJECT

 public:
  /// `current` gives nothing while there is no project.
  explicit ProjectSaver(std::function<std::optional<Project>()> current);

  /// From now on changes go into `file`, or beside it if it is `spared` or another window has it.
  /// `saved` is what needs no saving.
  void begin(const ProjectFile& file, bool spared, std::optional<Project> saved);
  void end();

  /// Empty until `begin`.
  std::filesystem::path path() const { return file_ ? file_->path() : ""; }

  /// Whether the next change goes into a spare file.
  bool isSpared() const { return !claim_; }
  bool isFailing() const { return !failure_.isEmpty(); }

  void saveSoon();

  /// Waits for the disk. False if work is unsaved, as figures and the view never are.
  bool saveNow();

 signals:
  /// `why` is empty where the file was spared from the start.
  void moved(const QString& why);
  void failed(const QString& message);

  /// That message holds no longer.
  void recovered(const QString& message);

 private:
  struct Written {
    Project project;
    ProjectFile file;
    QString whyMoved;
  };

  bool isDue(const Project& project) const;
  void startWriting();
  void finishWriting();

  std::function<std::optional<Project>()> current_;
  std::optional<ProjectFile> file_;
  std::optional<ProjectFile> lastWritten_;  ///< A write may follow the reading that reopens it.
  std::optional<project_folder::Claim> claim_;
  std::optional<Project> saved_;
  std::optional<Project::Work> reported_;  ///< Of the last failure that the user was told of.
  QString failure_;
  QTimer delay_;
  std::future<Written> writing_;
};

}  // namespace quantscope
