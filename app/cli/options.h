#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "engine/export/export.h"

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
  std::filesystem::path savedRecipe;     ///< Where to write the recipe in use.
  Preparation preparation;
  bool all = false;
  DeviceOptions device;

  Destination output;
  bool json = false;
  bool histograms = false;
};

/// The model of MODEL or --sample, as its files hold it.
ModelPointer openedModelOf(const Options& options);

/// Opens the model and prepares it. Its notices go to standard error.
ModelPointer modelOf(const Options& options);

/// `chosen`, with what the file `recipe` remembers where the command line says nothing.
Preparation preparationWith(const std::filesystem::path& recipe, const Preparation& chosen);

/// Also refuses a --save-recipe that cannot be written, so that it shows before the work.
Recipe recipeOf(const Options& options, const PreparedModel& model);

/// Does what --save-recipe asks for. It comes last, so that a command that fails leaves no file.
void saveRecipeInUse(const Options& options, const PreparedModel& model, const Recipe& recipe);

/// Throws FileError if `output` is the recipe's `file` or one of its codebooks, of which the
/// engine's writers know nothing. `work` names what is written, as "export".
void protectRecipe(const std::filesystem::path& file, const Recipe& recipe,
                   const std::filesystem::path& output, const std::string& work);

}  // namespace quantscope::cli
