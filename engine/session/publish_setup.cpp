#include "engine/session/publish_setup.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/publish/expected_time.h"
#include "engine/publish/model_card.h"
#include "engine/publish/names.h"
#include "engine/publish/published_folder.h"
#include "engine/runner/installation.h"
#include "engine/session/plan_request.h"
#include "engine/targets/prepare.h"
#include "engine/text.h"

namespace quantscope {
namespace {

const Target& targetToPublish(const PublishRequest& request) {
  const Target* target = targetNamed(request.preparation.target);
  if (!target) throw FileError(request.folder, "needs a format; the formats are " + listTargets());
  return *target;
}

std::int64_t usualTokensOn(const DeviceInfo& device) {
  return device.backend == "cuda" ? CalibrationInput::kGpuTokens : CalibrationInput::kCpuTokens;
}

bool hasBudget(const Rung& rung) { return rung.budget.has_value(); }

}  // namespace

PublishSetup::PublishSetup(const PublishRequest& request, Task& task)
    : request(request), target(targetToPublish(request)), input(request.input) {
  input.mayOverlap = input.path.empty();
  if (request.model->fixed) {
    throw FileError(request.model->opened().catalogue().subject(),
                    "holds results but no weights; publish the model itself");
  }
  Preparation preparation = request.preparation;
  if (request.calibrating == Calibrating::Always) preparation.calibration.clear();
  Task preparing = task.part(0);
  model = prepare(request.model, preparation, preparing);

  name = request.name.empty() ? plainNameOf(opened()) : asFileName(request.name);
  origin = originOf(opened());
  if (!request.baseModel.empty()) origin.baseModel = request.baseModel;
  if (!request.licence.empty() && request.licence != origin.licence) {
    origin = {origin.baseModel, printable(request.licence), {}, {}, origin.pipeline};
  }
  whyNotRun =
      request.runs ? whyPlansAreNotRun(*model, request.input) : "the model was not to be run";
  nameFiles();
  checkRequest();
}

void PublishSetup::nameFiles() {
  const Arrangement* arrangement = arrangementOf(*model);
  const std::string extension =
      arrangement ? arrangement->extension() : std::string(target.extension);
  // Only an extension of its own tells the format otherwise.
  const std::string stem =
      target.extension.empty() ? fmt::format("{}-{}", name, target.name) : name;
  std::set<std::string> taken;
  for (const Rung& rung : request.ladder) {
    names.push_back(fmt::format("{}-{}{}", stem, shortened(asFileName(rung.label), 48), extension));
    if (!taken.insert(lowerCased(names.back())).second) {
      throw FileError(request.folder / names.back(), "is asked for twice");
    }
  }
}

void PublishSetup::checkRequest() const {
  const std::filesystem::path& folder = request.folder;
  if (name.empty())
    throw FileError(folder, "the name " + inQuotes(request.name) + " has no letter");
  if (!request.baseModel.empty() && !isRepositoryName(request.baseModel)) {
    throw FileError(folder, "the base model " + inQuotes(request.baseModel) + " is not org/name");
  }
  if (std::error_code ignored; equivalent(folder, homeOf(opened()), ignored)) {
    throw FileError(folder, "is the model's own folder; publish to another");
  }
  if (mustRun() && !whyNotRun.empty()) {
    throw FileError(opened().subject(),
                    "must be run to calibrate, refine or meet a divergence, but " + whyNotRun);
  }
  if (insistsOnFeedback() && !refines()) {
    throw FileError(opened().subject(), "can have no error feedback without a calibration");
  }
  for (const Rung& rung : request.ladder) {
    if (!rung.budget) {
      assignSchemes(*model, recipeOf(rung));
    } else if (const std::string reason = budgetRefusal(*model, *rung.budget); !reason.empty()) {
      throw BudgetError(reason + "; give the budget in bits");
    } else if (const std::int64_t least = leastPlannedBytes(*model, target);
               !rung.budget->divergence && expectedBytes(rung) < least) {
      throw FileError(
          opened().subject(),
          fmt::format("does not fit in {}: its tensors take at least {} as {}",
                      formatBytes(expectedBytes(rung)), formatBytes(least), target.name));
    }
  }
}

bool PublishSetup::mustRun() const {
  const auto limitsDivergence = [](const Rung& rung) {
    return rung.budget && rung.budget->divergence;
  };
  return request.calibrating == Calibrating::Always || insistsOnFeedback() ||
         std::ranges::any_of(request.ladder, limitsDivergence);
}

bool PublishSetup::insistsOnFeedback() const {
  return request.feedback.value_or(request.effort == Effort::High);
}

bool PublishSetup::runsOnFiles() const {
  std::error_code ignored;
  return is_directory(input.path, ignored);
}

bool PublishSetup::wantsOwnCalibration() const {
  if (!whyNotRun.empty() || cannotCalibrate || !model->preparation.calibration.empty())
    return false;
  if (request.calibrating == Calibrating::Always) return true;
  if (runsOnFiles()) return false;  // No model makes its own pictures.
  return request.calibrating == Calibrating::IfPossible ||
         std::ranges::any_of(request.ladder, hasBudget);
}

bool PublishSetup::refines() const {
  return whyNotRun.empty() && request.feedback.value_or(true) &&
         (wantsOwnCalibration() || !model->preparation.calibration.empty());
}

std::string PublishSetup::ownCalibrationName() const {
  const std::int64_t tokens = request.calibration.tokens;
  return fmt::format("{}/{}{}.calibration", kReproductionFolder, name,
                     tokens > 0 ? fmt::format("-{}", tokens) : "");
}

std::int64_t PublishSetup::calibrationTokens(const DeviceInfo& device) const {
  return request.calibration.tokens > 0 ? request.calibration.tokens : usualTokensOn(device);
}

Recipe PublishSetup::recipeOf(const Rung& rung) const {
  return rung.recipe ? *rung.recipe : target.presetRecipe(rung.preset, *model);
}

std::int64_t PublishSetup::weights() const {
  std::int64_t count = 0;
  for (const TensorInfo& tensor : model->tensors()) count += tensor.elements();
  return count;
}

std::int64_t PublishSetup::expectedBytes(const Rung& rung) const {
  if (rung.budget) {
    const std::optional<double>& bits = rung.budget->bits;
    return bits ? static_cast<std::int64_t>(*bits * static_cast<double>(weights()) / 8)
                : rung.budget->bytes;
  }
  const Recipe recipe = recipeOf(rung);
  std::int64_t bytes = 0;
  for (const Assignment& one : assignSchemes(*alignedFor(model, recipe), recipe))
    bytes += one.bytes;
  return bytes;
}

PublishSteps PublishSetup::stepsFor(const std::vector<std::size_t>& rungs, bool calibrates,
                                    const DeviceInfo& device, int threads) const {
  constexpr int kRunsOfAContest = 5;
  const ExpectedTime time(weights(), device.backend == "cuda", threads);
  const auto planned = static_cast<double>(std::ranges::count_if(
      rungs, [&](std::size_t rung) { return hasBudget(request.ladder[rung]); }));
  const double given = static_cast<double>(rungs.size()) - planned;
  const std::int64_t tokens = calibrationTokens(device);
  const double hessians = refines() ? time.hessians(tokens) : 0;
  const double refining = refines() ? time.refining() : 0;

  PublishSteps steps{.writing = time.writing()};
  if (planned > 0) steps.surveying = time.surveying() + hessians;
  if (!whyNotRun.empty() || rungs.empty()) return steps;
  steps.calibrating = time.starting();
  if (calibrates) steps.calibrating += time.calibrating(tokens, request.calibration.path.empty());
  if (given > 0) steps.refiningTogether = hessians + given * refining;
  steps.measuring = time.writing() + (refines() ? 2.5 : 1.5) * time.running(request.input.tokens);
  steps.planning = kRunsOfAContest * (hessians + refining + steps.measuring);
  return steps;
}

double PublishSetup::secondsFor(const std::vector<std::size_t>& rungs,
                                const PublishSteps& steps) const {
  double seconds = steps.calibrating + steps.refiningTogether + steps.surveying;
  for (const std::size_t rung : rungs) {
    seconds += steps.measuring + steps.writing + (request.ladder[rung].budget ? steps.planning : 0);
  }
  return seconds;
}

PublishPreview PublishRequest::preview(const DeviceInfo& device, Task& task) const {
  const PublishSetup setup(*this, task);
  PublishPreview preview{
      .model = setup.model, .origin = setup.origin, .whyNotRun = setup.whyNotRun};
  std::error_code ignored;
  std::vector<PublishedFile> recorded = recordedFilesIn(folder);
  std::erase_if(recorded, [&](auto& file) { return !exists(folder / file.name, ignored); });
  std::ranges::stable_sort(recorded, {}, &PublishedFile::bytes);
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < ladder.size(); ++i) {
    preview.files.push_back({setup.names[i], setup.expectedBytes(ladder[i])});
    const auto found = std::ranges::find(recorded, setup.names[i], &PublishedFile::name);
    if (found != recorded.end()) {
      preview.files.back().published = *found;
    } else {
      missing.push_back(i);
    }
  }
  const bool calibrates =
      setup.wantsOwnCalibration() && !exists(folder / setup.ownCalibrationName(), ignored);
  preview.awaitsCalibration = setup.whyNotRun.empty() && setup.runsOnFiles() &&
                              !setup.wantsOwnCalibration() &&
                              setup.model->preparation.calibration.empty();
  preview.plot = plotOf(recorded);
  preview.usualTokens = usualTokensOn(device);
  preview.seconds = setup.secondsFor(missing, setup.stepsFor(missing, calibrates, device, 0));
  return preview;
}

}  // namespace quantscope
