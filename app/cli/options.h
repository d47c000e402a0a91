#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "app/cli/progress_bar.h"
#include "engine/refine/tensor_refiner.h"
#include "engine/session/requests.h"

namespace quantscope::cli {

/// The command line is wrong, whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Options;
using Command = std::function<void(const Options&)>;

/// What the command line asks for, but for the options that only one command has.
struct Options {
  Command command;

  std::filesystem::path model;  ///< Empty for the sample.
  std::string tensor;

  std::optional<OptionalScheme> scheme;  ///< Nothing without --scheme.
  std::filesystem::path recipe;          ///< A file, or the name of a preset.
  Recipe loadedRecipe;                   ///< Of that file.
  std::filesystem::path savedRecipe;     ///< Where to write the recipe in use.
  Preparation preparation;
  /// What to calibrate on first. An empty path means the model's own text.
  std::optional<std::filesystem::path> calibrateOn;
  bool all = false;
  DeviceOptions device{.storesSearches = false};  ///< Only an export reads them.
  RunnerOptions runner;
  std::optional<bool> feedback;  ///< Nothing without --rounding.
  Effort effort = Effort::Normal;
  std::filesystem::path scored;    ///< --text or --inputs, where the model is scored on that.
  std::int64_t checkedTokens = 0;  ///< For the check of error feedback. Zero for the usual.
  std::int64_t checkedContext = 0;

  Destination output;
  bool json = false;
  bool histograms = false;
};

/// Runs a request that needs the device, under a progress bar.
template <class Request>
auto withProgress(const std::string& label, Quantizer& quantizer, const Request& request) {
  return withProgress(label, [&](Task& task) { return request(quantizer, task); });
}

/// Takes the recipe in `file`, and what that remembers where the command line says nothing.
void loadRecipeInto(Options& options, const std::filesystem::path& file);

RecipeSource recipeSourceOf(const Options& options);

// These open and prepare the model, and send the notices to standard error. They also refuse a
// --save-recipe that cannot be written, so that it shows before the work.

ModelPointer modelOf(const Options& options);
Prepared settingOf(const Options& options);
Prepared comparisonOf(const Options& options, const std::filesystem::path& other);

RequestInputs inputsOf(const Options& options, const Prepared& prepared);

/// Does what --save-recipe asks for. It comes last, so that a command that fails leaves no file.
void saveRecipeInUse(const Options& options, const Prepared& prepared);

}  // namespace quantscope::cli
