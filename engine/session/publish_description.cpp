#include "engine/session/publish_description.h"

#include <fmt/format.h>

#include "engine/calibration/imatrix.h"
#include "engine/io/input_file.h"
#include "engine/publish/model_card.h"
#include "engine/publish/names.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// Empty where the calibration is not ours, and so does not tell.
std::string datasetOf(const PublishSetup& setup) {
  if (setup.ownCalibration.empty()) return {};
  const std::filesystem::path& input = setup.request.calibration.path;
  return input.empty() ? "text that the model wrote itself" : lastPartOf(input);
}

/// Gives its name. An earlier file's command keeps the text that it reads.
std::string includeText(PublishedFolder& folder, const std::string& fileName,
                        const std::string& text) {
  const auto holdsText = [&](const std::filesystem::path& path) {
    return InputFile(path).peek(0, std::ssize(text) + 1) == text;
  };
  std::string name =
      folder.nameLike(fmt::format("{}/{}", kReproductionFolder, fileName), holdsText);
  if (folder.ownerOf(name) == PublishedFolder::Owner::Nobody) folder.addText(name, text);
  return name;
}

}  // namespace

Provenance provenanceOf(const PublishSetup& setup) {
  if (setup.target.name != "gguf") return {};
  Provenance keys = provenanceOf(setup.origin, setup.name, setup.weights());
  const Preparation& files = setup.model->preparation;
  if (!files.calibration.empty() && files.imatrix.empty()) {
    addCalibration(keys, files.calibration, datasetOf(setup));
  }
  return keys;
}

std::string describeCalibration(const PublishSetup& setup) {
  const Preparation& files = setup.model->preparation;
  if (files.calibration.empty())
    return files.imatrix.empty() ? "" : "by " + lastPartOf(files.imatrix);
  const std::string dataset = datasetOf(setup);
  if (dataset.empty()) return "by " + lastPartOf(files.calibration);
  const auto file = openTensorFile(files.calibration, kCalibrationKey);
  const auto& metadata = file->catalogue().metadata;
  const auto count =
      parseNumber<std::int64_t>(metadata.contains("tokens") ? metadata.at("tokens") : "");
  std::error_code ignored;
  const char* unit = is_directory(setup.request.calibration.path, ignored) ? "file" : "token";
  return fmt::format("on {} of {}", formatCount(count.value_or(0), unit), dataset);
}

Reproduction reproductionOf(const PublishSetup& setup, const Recipe& recipe,
                            const PublishedFile& file, PublishedFolder& folder) {
  Reproduction command(setup.opened());
  command.add("--format", setup.target.name);
  if (isPreset(*setup.model, recipe)) {
    command.add("--recipe", recipe.preset);
  } else if (recipe == Recipe{recipe.defaultScheme}) {
    command.add("--scheme", toString(recipe.defaultScheme));
  } else {
    command.add("--recipe",
                includeText(folder, asFileName(file.label) + ".json", recipeText(recipe)));
  }
  const Preparation& files = setup.model->preparation;
  if (setup.includedCalibration.empty() || files.calibration.empty()) {
    command.addInput("--calibration", files.calibration);
  } else {
    command.add("--calibration", setup.includedCalibration);
  }
  command.addInput("--imatrix", files.imatrix);
  command.addInput("--activations", files.activations);
  if (file.refinedTensors > 0) {
    if (setup.request.effort == Effort::High) command.add("--effort", "high");
    command.addCheck(setup.input);
  } else if (!files.calibration.empty()) {
    command.add("--rounding", "nearest");
  }
  if (const Provenance keys = provenanceOf(setup); !keys.empty()) {
    command.add("--metadata", includeText(folder, "metadata.json", provenanceText(keys)));
  }
  command.add("-o", "reproduced-" + file.name);
  return command;
}

std::optional<WrittenCard> writeCard(const PublishSetup& setup, const std::string& model,
                                     PublishedFolder& folder) {
  ModelCard card{setup.name, setup.origin, {}, folder.files()};
  std::erase_if(card.files, [&](const PublishedFile& file) { return file.model != model; });
  if (card.files.empty()) return std::nullopt;
  for (const Companion& licence : licencesOf(setup.opened())) {
    if (folder.ownerOf(licence.name) != PublishedFolder::Owner::User) {
      folder.addText(licence.name, licence.bytes.text());
    }
    card.licenceFiles.push_back(licence.name);
  }
  WrittenCard written{folder.nameLike("README.md"), plotOf(card.files)};
  if (!written.plot.empty()) {
    card.plotName = folder.nameLike("quality.svg");
    folder.addText(card.plotName, written.plot);
  }
  folder.addText(written.name, markdownOf(card));
  return written;
}

}  // namespace quantscope
