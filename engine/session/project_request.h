#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/saved/project_file.h"
#include "engine/task.h"

namespace quantscope {

/// Tells whether saved figures still hold, by the sizes and times of the files that they came from.
/// A file counts as it was first seen, so one that changes later never vouches for older figures.
class MeasuringBasis {
 public:
  MeasuringBasis() = default;

  /// Sees the model's files. `program` is the version of what measures.
  MeasuringBasis(const PreparedModel& opened, const std::string& program);

  /// For Project::Measured.
  std::string of(const Project::Work& work);

 private:
  std::string model_;
  std::map<std::filesystem::path, std::string> others_;
};

struct OpenedProject {
  ModelPointer model;   ///< Prepared. Null if the project's model does not open,
  std::string failure;  ///< for this reason.

  /// As much as still holds. Without `isResumed` it has only the model's place.
  Project project;
  bool isResumed = false;

  /// False if the file holds work that `project` lacks, so that it must not be written over.
  bool isWhole = true;
  bool hasMoved = false;  ///< Whether the file names another place for the model.
  std::optional<ProjectFile> file;
  MeasuringBasis basis;
  std::vector<std::string> notices;
};

/// Opens a project's model and prepares it, or a model with the project that may be there for it.
/// What a project names and is gone or refused is left out, with a notice.
struct OpenProjectRequest {
  std::filesystem::path file;                  ///< With `model`, it may be empty or absent.
  std::optional<std::filesystem::path> model;  ///< In place of the project's.
  std::string program;                         ///< As for MeasuringBasis.
  OpenedProject operator()(Task& task) const;
};

}  // namespace quantscope
