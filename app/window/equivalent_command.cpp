#include "app/window/equivalent_command.h"

#include "app/window/document.h"
#include "engine/analysis/fixed_results.h"
#include "engine/publish/names.h"

namespace quantscope {
namespace {

class CommandText {
 public:
  CommandText(std::string_view verb, const Catalogue& model) : text("quantscope-cli ") {
    text += verb;
    add("", model.path.empty() ? "--sample" : anchored(model.path).string());
  }

  /// An empty value adds nothing.
  void add(std::string_view option, const std::string& value) {
    if (value.empty()) return;
    if (!option.empty()) addFlag(option);
    addFlag(shellQuoted(value));
  }

  void addFlag(std::string_view flag) { text.append(" ").append(flag); }

  void addRecipe(const RequestInputs& inputs) {
    if (isPreset(*inputs.model, inputs.recipe)) return add("--recipe", inputs.recipe.preset);
    if (!inputs.recipe.rules.empty()) return add("--recipe", anchored(inputs.recipeFile));
    add("--scheme", toString(inputs.recipe.defaultScheme));
    if (inputs.recipe.all) addFlag("--all");
  }

  void addCalibration(const Document& document, const Preparation& files, bool refines) {
    add("--calibration", anchored(files.calibration));
    if (!refines && !document.fixed() && !files.calibration.empty()) add("--rounding", "nearest");
    if (refines && document.effort() == Effort::High) add("--effort", "high");
    add("--imatrix", anchored(files.imatrix));
    add("--activations", anchored(files.activations));
  }

  void addDevice(DeviceChoice choice) {
    if (choice != DeviceChoice::Auto)
      add("--backend", choice == DeviceChoice::Cpu ? "cpu" : "cuda");
  }

  std::string text;
};

}  // namespace

std::string equivalentCommand(const Document& document, const std::filesystem::path& recipeFile) {
  const ModelPointer& model = document.results().model();
  const FixedResults* fixed = document.fixed();
  const bool compares = fixed && !fixed->other.empty();
  CommandText command(compares ? "compare" : "analyze", model->catalogue());
  if (compares) command.add("", anchored(fixed->other));
  if (fixed && !fixed->hasWeights) return command.text;
  if (!fixed) {
    command.addRecipe({model, document.recipe(), recipeFile});
    command.add("--target", document.preparation().target);
  }
  command.addCalibration(document, document.preparation(), document.results().refinedCount() > 0);
  command.addDevice(document.deviceChoice());
  return command.text;
}

std::string equivalentCommand(const Document& document, const ExportRequest& request,
                              bool refines) {
  const PreparedModel& model = *request.inputs.model;
  CommandText command("export", model.opened().catalogue());
  command.addRecipe(request.inputs);
  command.add("--format", request.destination.format);
  command.addCalibration(document, model.preparation, refines);
  command.addDevice(document.deviceChoice());
  if (request.destination.strict) command.addFlag("--strict");
  if (!request.trial) command.addFlag("--no-trial");
  command.add("-o", absolute(request.destination.path));
  return command.text;
}

std::filesystem::path anchored(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.is_relative() && exists(path, ignored) ? absolute(path, ignored) : path;
}

}  // namespace quantscope
