#include "engine/session/publish_ledger.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/analysis/content_key.h"
#include "engine/session/publish_description.h"

namespace quantscope {
namespace {

std::string digestOfParts(const std::vector<std::string>& parts) {
  const std::string text = fmt::format("{}", fmt::join(parts, "\n"));
  return fmt::format("{:016x}", keyOfBytes({}, std::as_bytes(std::span(text)))[0]);
}

}  // namespace

std::string PublishLedger::model() { return digestOfFiles(setup_.opened()); }

/// Of all that decides the bytes of the file.
std::string PublishLedger::setting(std::size_t rung) {
  const Rung& wanted = setup_.request.ladder[rung];
  const Preparation& files = setup_.model->preparation;
  return digestOfParts(
      {model(), digestOfFiles(setup_.model->catalogue()), std::string(setup_.target.name),
       wanted.label, wanted.recipe ? recipeText(*wanted.recipe) : "",
       setup_.wantsOwnCalibration() ? "to be made" : fingerprint(files.calibration),
       fingerprint(files.imatrix), fingerprint(files.activations),
       setup_.refines() ? fmt::format("effort {}", static_cast<int>(setup_.request.effort)) : "",
       wanted.budget && wanted.budget->divergence ? scoring() : "",
       provenanceText(provenanceOf(setup_))});
}

std::string PublishLedger::scoring() {
  const ScoredInput& input = setup_.input;
  return digestOfParts(
      {fingerprint(input.path), fmt::format("{} {}", input.tokens, input.context)});
}

std::string PublishLedger::calibrationInput() {
  const CalibrationInput& input = setup_.request.calibration;
  return digestOfParts({fingerprint(input.path), std::to_string(input.tokens)});
}

std::vector<std::size_t> PublishLedger::pendingRungs() {
  std::vector<std::size_t> rungs;
  for (std::size_t rung = 0; rung < setup_.names.size(); ++rung) {
    const PublishedFile* file = folder_.find(setup_.names[rung]);
    const bool isDone = file && file->setting == setting(rung) &&
                        (file->scoring == scoring() || !setup_.whyNotRun.empty());
    if (!isDone) rungs.push_back(rung);
  }
  return rungs;
}

void PublishLedger::requireNothingToReplace() {
  for (const PublishedFile& file : folder_.files()) {
    const auto named = std::ranges::find(setup_.names, file.name);
    const bool isOfAnother = file.model != model();
    if (isOfAnother ||
        (named != setup_.names.end() && file.setting != setting(named - setup_.names.begin()))) {
      throw PublishedOtherwise(
          setup_.request.folder / file.name,
          fmt::format("was published {}; choose another folder, or go on with --force",
                      isOfAnother ? "from another model" : "with other settings"));
    }
  }
}

const std::string& PublishLedger::fingerprint(const std::filesystem::path& path) {
  if (!fingerprints_.contains(path)) {
    fingerprints_[path] = path.empty() ? "" : fingerprintOf(path, task_);
  }
  return fingerprints_.at(path);
}

std::string PublishLedger::digestOfFiles(const Catalogue& catalogue) {
  std::vector<std::string> parts;
  parts.reserve(catalogue.files.size());
  for (const std::filesystem::path& file : catalogue.files) parts.push_back(fingerprint(file));
  return digestOfParts(parts);
}

}  // namespace quantscope
