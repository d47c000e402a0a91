#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/session/publish_request.h"

namespace quantscope {

/// Where a publication keeps what its commands read.
constexpr std::string_view kReproductionFolder = "reproduce";

/// Seconds for each step of a publication.
struct PublishSteps {
  double calibrating = 0;
  double refiningTogether = 0;
  double surveying = 0;
  double planning = 0;  ///< These three are for each file.
  double measuring = 0;
  double writing = 0;
};

/// What follows from a PublishRequest before anything is run or written.
struct PublishSetup {
  /// Throws the FileError, SchemeError or BudgetError that the request and the headers give.
  PublishSetup(const PublishRequest& request, Task& task);

  const PublishRequest& request;
  const Target& target;
  ModelPointer model;  ///< For the target, and with the calibration that it has so far.
  std::string name;
  Origin origin;
  std::vector<std::string> names;  ///< Of each rung's file.
  std::string whyNotRun;           ///< As "the runner is not installed".
  bool cannotCalibrate = false;    ///< Set once that has failed.
  ScoredInput input;

  /// Where the calibration that it makes itself is to lie, once the folder is open, and its name if
  /// that is within the folder.
  std::filesystem::path ownCalibration;
  std::string includedCalibration;

  const Catalogue& opened() const { return model->opened().catalogue(); }

  /// Whether the request asks for what only running the model can give.
  bool mustRun() const;
  bool insistsOnFeedback() const;
  bool runsOnFiles() const;
  bool wantsOwnCalibration() const;
  bool refines() const;

  /// In the folder, for the one that is made on the model's own text.
  std::string ownCalibrationName() const;
  std::int64_t calibrationTokens(const DeviceInfo& device) const;

  Recipe recipeOf(const Rung& rung) const;

  /// Without headers. Zero where only planning can tell.
  std::int64_t expectedBytes(const Rung& rung) const;
  std::int64_t weights() const;

  /// For the rungs that are still to be written.
  PublishSteps stepsFor(const std::vector<std::size_t>& rungs, bool calibrates,
                        const DeviceInfo& device, int threads) const;
  double secondsFor(const std::vector<std::size_t>& rungs, const PublishSteps& steps) const;

 private:
  void nameFiles();
  void checkRequest() const;
};

}  // namespace quantscope
