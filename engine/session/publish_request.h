#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/publish/ladder.h"
#include "engine/publish/origin.h"
#include "engine/publish/published_file.h"
#include "engine/quality/evaluation.h"
#include "engine/refine/tensor_refiner.h"
#include "engine/session/calibrate_request.h"

namespace quantscope {

/// The folder has a file that only PublishRequest::replace lets go.
class PublishedOtherwise : public FileError {
 public:
  using FileError::FileError;
};

/// When a model that has no calibration gets one.
enum class Calibrating {
  ForPlans,  ///< If the ladder has a budget, and the model can be run.
  IfPossible,
  Always  ///< In place of one that it has.
};

/// What a publication would do, as far as headers and the folder's record tell.
struct PublishPreview {
  struct File {
    std::string name;
    std::int64_t bytes = 0;                  ///< Without headers. Zero for a limit of divergence.
    std::optional<PublishedFile> published;  ///< What the folder has under this name.
  };

  ModelPointer model;  ///< Prepared, which spares a request with it that work.
  std::vector<File> files;
  Origin origin;
  std::string whyNotRun;
  bool awaitsCalibration = false;  ///< It runs on pictures or sound, and so cannot make its own.
  std::string plot;                ///< The card's SVG, of all that the folder has.
  std::int64_t usualTokens = 0;    ///< Of a calibration on this device.
  double seconds = 0;              ///< Roughly, for the files that are not there.
};

struct PublishEvent {
  std::string activity;  ///< As "Calibrating". Empty where only a note or a file has come.
  std::vector<std::string> names;  ///< Of the files that this is work for.
  std::optional<PublishedFile> finished;
  std::string plot;  ///< The card's SVG with that file.
  std::string note;
};

struct PublishResult {
  std::vector<PublishedFile> files;  ///< Those of the ladder that are there now, in its order.
  std::vector<std::string> kept;     ///< The names of those that were there already.
  std::string card;                  ///< Its name.
  std::vector<std::string> notices;
  std::vector<std::string> failures;  ///< Why a budget has no file.
};

/// Writes a ladder of files with their model card. Made again after a stop, it goes on where it
/// was. It never replaces what the user has made or changed. It has a Runner of its own.
struct PublishRequest {
  using Sink = std::function<void(const PublishEvent&)>;

  ModelPointer model;
  Preparation preparation;  ///< With a target.
  std::vector<Rung> ladder;
  std::filesystem::path folder;
  bool replace = false;  ///< Whether what was published with other settings may go.

  std::string name;  ///< These stand in for what the model tells, where they are not empty.
  std::string licence;
  std::string baseModel;

  Calibrating calibrating = Calibrating::ForPlans;
  CalibrationInput calibration;
  std::optional<bool> feedback;  ///< Nothing for wherever it is possible.
  Effort effort = Effort::Normal;
  ScoredInput input;
  bool runs = true;   ///< Off to neither calibrate, refine nor measure.
  bool tries = true;  ///< Whether a folder gets a trial.
  RunnerOptions runner;

  /// It writes nothing, and starts no process.
  PublishPreview preview(const DeviceInfo& device, Task& task) const;

  PublishResult operator()(Quantizer& quantizer, Task& task, const Sink& sink = {}) const;
};

}  // namespace quantscope
