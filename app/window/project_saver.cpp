#include "app/window/project_saver.h"

#include <chrono>
#include <utility>

#include "engine/errors.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

using namespace std::chrono_literals;

constexpr auto kSaveDelay = 300ms;
constexpr auto kWritePoll = 20ms;
constexpr auto kSaveRetry = 3s;

}  // namespace

ProjectSaver::ProjectSaver(std::function<std::optional<Project>()> current)
    : current_(std::move(current)) {
  delay_.setSingleShot(true);
  connect(&delay_, &QTimer::timeout, this, [this] {
    if (writing_.valid() && writing_.wait_for(0s) != std::future_status::ready) {
      return delay_.start(kWritePoll);
    }
    const bool wasWriting = writing_.valid();
    finishWriting();
    if (!wasWriting) return startWriting();
    delay_.start(isFailing() ? kSaveRetry : kSaveDelay);  // For what has changed meanwhile.
  });
}

void ProjectSaver::begin(const ProjectFile& file, bool spared, std::optional<Project> saved) {
  end();
  file_ = file;
  if (lastWritten_ && lastWritten_->path() == file.path()) file_->alsoAccept(*lastWritten_);
  saved_ = std::move(saved);
  if (!spared && claim_.emplace(file.path(), project_folder::Claim::Purpose::Writing).isTaken()) {
    claim_.reset();
  }
  saveSoon();
}

void ProjectSaver::end() {
  finishWriting();
  file_.reset();
  claim_.reset();
  reported_.reset();
  if (isFailing()) emit recovered(std::exchange(failure_, {}));
}

void ProjectSaver::saveSoon() {
  if (file_ && !delay_.isActive()) delay_.start(kSaveDelay);
}

bool ProjectSaver::saveNow() {
  finishWriting();
  startWriting();
  finishWriting();
  const std::optional<Project> project = file_ ? current_() : std::nullopt;
  return !project || (saved_ && saved_->work == project->work);
}

/// Only looking at a project makes no second version of it.
bool ProjectSaver::isDue(const Project& project) const {
  return !saved_ || (isSpared() ? saved_->work != project.work : *saved_ != project);
}

void ProjectSaver::startWriting() {
  std::optional<Project> project = file_ ? current_() : std::nullopt;
  if (!project || !isDue(*project)) return;
  auto write = [project = std::move(*project), file = *file_, spared = isSpared(),
                spare = project_folder::spareFor(file_->path())]() mutable -> Written {
    std::optional<FileError> refusal;
    try {
      if (!spared) {
        file.write(project);
        return {project, file, {}};
      }
    } catch (const FileError& error) {
      refusal = error;
    }
    try {
      ProjectFile other(spare);
      other.write(project);
      return {project, other, refusal ? toQString(refusal->what()) : QString()};
    } catch (const FileError& error) {
      throw refusal.value_or(error);
    }
  };
  writing_ = std::async(std::launch::async, std::move(write));
  delay_.start(kWritePoll);
}

void ProjectSaver::finishWriting() try {
  if (!writing_.valid()) return;
  Written written = writing_.get();
  const bool hasMoved = written.file.path() != path();
  file_ = lastWritten_ = written.file;
  saved_ = std::move(written.project);
  reported_.reset();
  if (isFailing()) emit recovered(std::exchange(failure_, {}));
  if (!hasMoved) return;
  claim_.emplace(path(), project_folder::Claim::Purpose::Writing);
  emit moved(written.whyMoved);
} catch (const FileError& error) {
  const std::optional<Project> project = current_();
  if (!project || std::exchange(reported_, project->work) == project->work) return;
  failure_ = "Your work is not saved. " + toQString(error.what());
  emit failed(failure_);
}

}  // namespace quantscope
