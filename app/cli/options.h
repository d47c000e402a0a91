#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "engine/analysis/code_reader.h"
#include "engine/export/export.h"

namespace quantscope::cli {

/// The command line is wrong, whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Options;
using Command = std::function<void(const Options&)>;

/// What the command line asks for.
struct Options {
  Command command;

  std::filesystem::path model;  ///< Empty for the sample.
  std::string tensor;
  std::optional<Range> blocks;
  bool hex = false;                    ///< `bytes` writes hex text, and `decode` reads it.
  std::vector<std::int64_t> shape;     ///< Of the tensor in such text.
  std::optional<ReadingMode> reading;  ///< Nothing without --balanced, --unbalanced or --literal.

  std::optional<Choice> scheme;       ///< Nothing without --scheme.
  std::filesystem::path recipe;       ///< A file, or the name of a preset.
  std::filesystem::path savedRecipe;  ///< Where to write the recipe in use.
  Preparation preparation;
  bool all = false;
  DeviceOptions device;

  Destination output;
  bool dryRun = false;
  bool sweep = true;  ///< Whether a saved analysis gets one.
  DataType decodedType = DataType::F32;
  bool json = false;
  bool histograms = false;
};

/// Opens the model and prepares it. Its notices go to standard error.
std::shared_ptr<const Model> modelOf(const Options& options);
Recipe recipeOf(const Options& options, const Model& model);

}  // namespace quantscope::cli
