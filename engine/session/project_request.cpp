#include "engine/session/project_request.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/export/model_files.h"
#include "engine/session/setting.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/prepare.h"
#include "engine/targets/target.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// It has no names in it, so a folder may move.
std::string stampOfFiles(const std::vector<fs::path>& files) {
  std::vector<std::string> stamps;
  for (const fs::path& file : files) {
    const FileStatus status = statusOf(file).value_or(FileStatus());
    if (!status.isRegular) continue;
    stamps.push_back(fmt::format("{} {}.{} {}.{};", status.size, status.modified.seconds,
                                 status.modified.nanoseconds, status.changed.seconds,
                                 status.changed.nanoseconds));
  }
  std::ranges::sort(stamps);
  std::string all;
  for (const std::string& stamp : stamps) all += stamp;
  return digestOf(all);
}

std::vector<fs::path> filesAtOrUnder(const fs::path& path) {
  constexpr std::size_t kMostFiles = 20'000;
  std::vector<fs::path> files{path};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(path, error), end;
       !error && entry != end && files.size() < kMostFiles; entry.increment(error)) {
    files.push_back(entry->path());
  }
  return files;
}

/// What lay in the folder of a model that has moved is looked for in its new one.
void leaveOutWhatIsGone(OpenedProject& opened) {
  Project::Work& work = opened.project.work;
  Preparation& preparation = work.setting.preparation;
  std::error_code ignored;
  const fs::path folder = is_directory(work.model, ignored) ? work.model : work.model.parent_path();
  for (fs::path* file : {&preparation.calibration, &preparation.imatrix, &preparation.activations,
                         &work.scored.path}) {
    if (file->empty() || exists(*file, ignored)) continue;
    if (opened.hasMoved && exists(folder / file->filename(), ignored)) {
      *file = folder / file->filename();
      continue;
    }
    opened.notices.push_back("the project goes without " + file->string() + ", which is not there");
    opened.isWhole = false;
    file->clear();
  }
}

/// A model that has changed may no longer suit the calibration, or even the target.
void prepareAsFarAsItHolds(OpenedProject& opened, Task& task) {
  const Preparation& wanted = opened.project.work.setting.preparation;
  const auto attempt = [&](const Preparation& preparation, std::string_view part) {
    try {
      opened.model = prepare(opened.model, preparation, task);
    } catch (const FileError& error) {
      opened.notices.push_back(
          fmt::format("the project goes without its {}: {}", part, error.what()));
      opened.isWhole = false;
    }
  };
  attempt({.target = wanted.target}, "target");
  Preparation calibrated = wanted;
  calibrated.target = opened.model->preparation.target;
  attempt(calibrated, "calibration");
}

void resumeWork(OpenedProject& opened, Task& task) {
  leaveOutWhatIsGone(opened);
  prepareAsFarAsItHolds(opened, task);
  Project::Work& work = opened.project.work;
  work.setting = {withPresetMarked(work.setting.recipe, *opened.model), opened.model->preparation};
  const Target* target = targetNamed(work.setting.preparation.target);
  if (std::string notice = fitToTarget(work.setting.recipe, target); !notice.empty()) {
    opened.notices.push_back(std::move(notice));
    opened.isWhole = false;
  }
  if (work.pinned && !fitToTarget(*work.pinned, target).empty()) {
    opened.notices.emplace_back("A is unpinned, as this target cannot hold it");
    opened.isWhole = false;
    work.pinned.reset();
  }
  if (work.pinned) work.pinned = withPresetMarked(*work.pinned, *opened.model);

  Project::Measured& measured = opened.project.measured;
  if (measured.basis == opened.basis.of(work)) return;
  if (opened.isWhole && (!measured.figures.empty() || measured.pages != "{}")) {
    opened.notices.emplace_back(
        "the saved figures are not shown, as the model, its calibration, the text or Quantscope "
        "has changed since");
  }
  measured = {};
}

}  // namespace

MeasuringBasis::MeasuringBasis(const PreparedModel& opened, const std::string& program)
    : model_(program + stampOfFiles(protectedFilesOf(opened).files)) {}

std::string MeasuringBasis::of(const Project::Work& work) {
  const Preparation& preparation = work.setting.preparation;
  std::string all = fmt::format("{} {} {}", model_, preparation.target, work.scored.tokens);
  for (const fs::path& path :
       {preparation.calibration, preparation.imatrix, preparation.activations, work.scored.path}) {
    if (!others_.contains(path)) others_[path] = stampOfFiles(filesAtOrUnder(path));
    all += others_[path];
  }
  return digestOf(all);
}

OpenedProject OpenProjectRequest::operator()(Task& task) const {
  OpenedProject opened;
  if (!file.empty()) opened.file.emplace(file);
  if (std::error_code ignored; opened.file && (!model || exists(file, ignored))) {
    try {
      opened.project = opened.file->read();
      opened.isResumed = true;
    } catch (const FileError& error) {
      if (!model) throw;
      opened.notices.push_back(fmt::format("the earlier work cannot be read: {}", error.what()));
      opened.isWhole = false;
    }
  }
  fs::path& location = opened.project.work.model;
  if (model) opened.hasMoved = std::exchange(location, locationOf(*model)) != locationOf(*model);
  opened.hasMoved &= opened.isResumed;

  try {
    opened.model = OpenRequest{model.value_or(location)}(task);
  } catch (const FileError& error) {
    if (!opened.isResumed) throw;
    opened.failure = error.what();
    return opened;
  }
  if (opened.model->fixed) {
    opened.isResumed = false;
    opened.project = {};
    return opened;
  }
  opened.basis = MeasuringBasis(*opened.model, program);
  if (opened.isResumed) resumeWork(opened, task);
  return opened;
}

}  // namespace quantscope
