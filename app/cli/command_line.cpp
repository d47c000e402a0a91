#include "app/cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>
#include <stdexcept>
#include <utility>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/download.h"
#include "app/cli/option_values.h"
#include "engine/planner/budget.h"
#include "engine/saved/project_file.h"
#include "engine/targets/target.h"

namespace quantscope::cli {
namespace {

constexpr int kMostThreads = 1024;

DeviceChoice parseBackend(const std::string& text) {
  const std::map<std::string, DeviceChoice> choices = {
      {"auto", DeviceChoice::Auto}, {"cuda", DeviceChoice::Cuda}, {"cpu", DeviceChoice::Cpu}};
  const auto found = choices.find(CLI::detail::to_lower(text));
  if (found == choices.end()) reject("--backend", text, "auto, cuda or cpu");
  return found->second;
}

int parseThreads(const std::string& text) {
  const std::optional<std::int64_t> count = numberOf<std::int64_t>(text);
  if (!count || *count > kMostThreads) {
    reject("--threads", text, "a number up to " + std::to_string(kMostThreads));
  }
  return static_cast<int>(*count);
}

/// Holds the options that commands share, and all that depends on CLI11.
class Parser final : public Declarer {
 public:
  Parser() {
    app_.set_version_flag("--version", "quantscope-cli " QUANTSCOPE_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.get_formatter()->column_width(28);
    app_.footer(
        "Examples:\n"
        "  quantscope-cli analyze --sample\n"
        "  quantscope-cli analyze model.safetensors --scheme int3:b128:asym\n"
        "  quantscope-cli export model-folder --scheme kbit4 -o model-kbit4.h5\n"
        "  quantscope-cli export --help\n\n"
        "Exit status: 0 done, 1 bad input or failed I/O, 2 bad usage.");

    for (const auto declare : kCommands) declare(*this);
  }

  std::optional<Options> parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForVersion& version) {
      print(std::string(version.what()) + "\n");
      return std::nullopt;
    } catch (const CLI::CallForHelp&) {
      print(app_.help());
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      if (!app_.get_subcommands().empty()) throw UsageError(error.what());
    }
    if (app_.get_subcommands().empty()) {
      const std::string problem =
          argc > 1 ? "'" + std::string(argv[1]) + "' is not a command" : "a command is needed";
      throw UsageError(problem + "; the commands are " + commandNames_);
    }
    options_.command = commands_.at(app_.get_subcommands().front());
    settleOperands(*app_.get_subcommands().front());
    if (download_) {
      options_.command = [models = models_, run = options_.command](const Options& options) {
        for (const std::string& model : models) downloadIfAbsent(model);
        run(options);
      };
    }
    return options_;
  }

  /// What may stand in place of the last of `words`, which are either that one alone, or the
  /// command, the word before and that one. FILE stands for the names of files.
  std::vector<std::string> choicesFor(const std::vector<std::string>& words) {
    CLI::App* command = &app_;
    if (words.size() == 3) {
      const auto found =
          app_.get_subcommands([&](CLI::App* one) { return one->check_name(words[0]); });
      if (found.empty()) return {};
      command = found.front();
      const CLI::Option* before =
          words[1].starts_with('-') ? command->get_option_no_throw(words[1]) : nullptr;
      if (before && before->get_items_expected_max() > 0) {
        std::vector<std::string> values = suggestions_[before];
        if (before->get_type_name() == "FILE") values.emplace_back("FILE");
        return values;
      }
    }
    std::vector<std::string> choices;
    if (words.back().starts_with('-')) {
      for (const CLI::Option* option : command->get_options()) {
        for (const std::string& name : option->get_lnames()) choices.push_back("--" + name);
      }
    } else if (command == &app_) {
      for (const auto& [declared, run] : commands_) choices.push_back(declared->get_name());
    } else {
      choices.emplace_back("FILE");
    }
    return choices;
  }

 private:
  void begin(const std::string& name, Command run, const std::string& summary,
             const std::vector<std::string>& examples) override {
    command_ = app_.add_subcommand(name, summary)->group("Commands");
    commands_[command_] = std::move(run);
    commandNames_ += (commandNames_.empty() ? "" : ", ") + name;
    std::string footer = "Examples:";
    for (const std::string& example : examples) {
      footer.append("\n  quantscope-cli ").append(name).append(" ").append(example);
    }
    command_->footer(footer);
    command_->add_flag("--json", options_.json, "Print JSON");
  }

  CLI::Option* takeValue(const std::string& name, const std::string& placeholder,
                         const std::string& help, const Setter& set) {
    const Setter checked = [name, set](const std::string& text) {
      if (text.empty()) throw UsageError(name + " needs a value that is not empty");
      try {
        set(text);
      } catch (const std::invalid_argument& error) {
        throw UsageError(name + ": " + error.what());
      }
    };
    return command_->add_option_function<std::string>(name, checked, help)->type_name(placeholder);
  }

  void takeOperand(const std::string& name, const std::string& help, const Setter& set) override {
    takeValue(name, "", help, set)->required();
  }

  void takeOption(const std::string& name, const std::string& placeholder, const std::string& help,
                  const Setter& set) override {
    takeValue(name, placeholder, help, set);
  }

  void takeFlag(const std::string& name, const std::string& help,
                const std::function<void()>& set) override {
    command_->add_flag_callback(name, set, help);
  }

  void suggest(const std::string& option, std::vector<std::string> values) override {
    suggestions_[command_->get_option(option)] = std::move(values);
  }

  void needs(const std::string& option, const std::string& other) override {
    command_->get_option(option)->needs(other);
  }

  void excludes(const std::string& option, const std::string& other) override {
    command_->get_option(option)->excludes(other);
  }

  void takeTarget() override {
    takeValue("--target", "FORMAT",
              "See the model as this export format stores it: " + listTargets(),
              [this](const std::string& text) {
                options_.preparation.target = parseTarget("--target", text);
              });
    suggest("--target", namesOfRows(targetTable()));
  }

  void takeCalibration() override {
    takeValue("--calibration", "FILE",
              "From `calibrate`, to guide searches and predict each tensor's divergence",
              [this](const std::string& text) { options_.preparation.calibration = text; });
    takeValue("--imatrix", "FILE",
              "llama.cpp's importance matrix, to weigh errors and guide searches",
              [this](const std::string& text) { options_.preparation.imatrix = text; });
    takeValue("--activations", "FILE", "Sample inputs of the layers, for their output error",
              [this](const std::string& text) { options_.preparation.activations = text; });
  }

  void takeOwnCalibration() override {
    takeFlag("--calibrate", "First calibrate on the model's own text, into OUTPUT.calibration",
             [this] { options_.calibrateOn.emplace(); });
    takeValue("--calibrate-on", "PATH", "The same on a text, or a folder of pictures or sound",
              [this](const std::string& path) { options_.calibrateOn = path; });
    excludes("--calibrate", "--calibrate-on");
    excludes("--calibrate", "--calibration");
    excludes("--calibrate-on", "--calibration");
  }

  void takeRounding() override {
    takeValue("--rounding", "METHOD", "feedback (the default with a --calibration) or nearest",
              [this](const std::string& text) {
                options_.feedback = parseEither("--rounding", text, "nearest", "feedback");
              });
    takeValue("--effort", "LEVEL", "Of error feedback: normal (default) or high",
              [this](const std::string& text) {
                const bool high = parseEither("--effort", text, "normal", "high");
                options_.effort = high ? Effort::High : Effort::Normal;
              });
    suggest("--rounding", {"feedback", "nearest"});
    suggest("--effort", {"normal", "high"});

    const Setter set = [this](const std::string& path) { options_.scored = path; };
    takeValue("--text", "FILE", "The text to score the model on (default: a built-in one)", set);
    takeValue("--inputs", "FOLDER", "The pictures or sound, for a model that reads those", set)
        ->excludes("--text");
  }

  void takeModel(const std::string& name) override {
    command_
        ->add_option(name, firstOperand_,
                     "A weight file, a shard index, a model folder, org/name or a project")
        ->type_name("");
    command_->add_flag("--sample", sample_, "Use the built-in synthetic model instead of MODEL");
    takeDownload();
  }

  void takeModelOperand(const std::string& name, const std::string& help,
                        const Setter& set) override {
    takeOperand(name, help, [this, set](const std::string& path) {
      models_.push_back(path);
      set(path);
    });
    takeDownload();
  }

  void takeDownload() {
    if (command_->get_option_no_throw("--download")) return;
    command_->add_flag("--download", download_, "Download an org/name that is not in the cache");
  }

  void takeTensor() override {
    command_->add_option("TENSOR", options_.tensor, "The tensor's name")->type_name("");
  }

  void takeRecipe() override {
    CLI::Option* scheme =
        takeValue("--scheme", "SCHEME",
                  "NAME[:OPTION]..., as `schemes` lists them (default int4, or the format's usual)",
                  [this](const std::string& text) { options_.scheme = parseChoice(text); });
    takeValue("--recipe", "FILE",
              "JSON that gives schemes to tensors by name, or a preset such as Q4_K_M",
              [this](const std::string& text) { options_.recipe = text; })
        ->excludes(scheme);
    takeValue("--save-recipe", "FILE",
              "Also write the recipe in use, such as a preset, with its target and calibration",
              [this](const std::string& text) { options_.savedRecipe = text; });
    takeForce();
    command_->add_flag("--all", options_.all, "Quantize biases, norms and small tensors too");
    suggest("--scheme", schemeNames());
    std::vector<std::string> presets;
    for (const Target& target : targetTable())
      presets.insert(presets.end(), target.presets.begin(), target.presets.end());
    suggest("--recipe", presets);
  }

  void takeDeviceWith(const std::string& backendHelp) override {
    takeValue("--backend", "NAME", backendHelp,
              [this](const std::string& text) { options_.device.choice = parseBackend(text); });
    takeValue("--gpu-memory", "SIZE", "The most GPU memory to use, as 4GiB (default: what is free)",
              [this](const std::string& text) { options_.device.gpuMemory = parseSize(text); });
    takeValue("--threads", "N", "Threads on the CPU (default: one for each core)",
              [this](const std::string& text) { options_.device.threads = parseThreads(text); });
    suggest("--backend", {"auto", "cuda", "cpu"});
  }

  void takeTrust() override {
    command_->add_flag("--trust-code", options_.runner.trustsCode,
                       "Let the Python code in the model's folder run");
  }

  void takeHistograms() override {
    command_->add_flag("--histograms", options_.histograms, "Add histograms and the use of codes")
        ->needs("--json");
  }

  void takeOutput(const std::string& help, bool required) override {
    takeValue("-o,--output", "FILE", help, [this](const std::string& text) {
      options_.output.path = text;
    })->required(required);
    takeForce();
  }

  void takeForce() {
    if (command_->get_option_no_throw("--force")) return;
    command_->add_flag("--force", options_.output.replace, "Replace the file if it exists");
  }

  void settleOperands(const CLI::App& command) {
    if (!command.get_option_no_throw("--sample")) return;
    const bool takesTensor = command.get_option_no_throw("TENSOR") != nullptr;
    if (sample_ && takesTensor && options_.tensor.empty()) {
      options_.tensor = std::exchange(firstOperand_, {});  // There is no MODEL before it.
    }
    if (sample_ && !firstOperand_.empty()) throw UsageError("give MODEL or --sample, not both");
    if (!sample_ && firstOperand_.empty()) throw UsageError("MODEL or --sample is needed");
    options_.model = firstOperand_;
    if (isProjectFile(options_.model)) takeProject(command);
    if (!options_.model.empty()) models_.push_back(options_.model);
    if (takesTensor && options_.tensor.empty()) {
      throw UsageError("TENSOR is needed; `quantscope-cli info` lists the names");
    }
  }

  /// A project stands for its model, and for each option of the command that is not given.
  void takeProject(const CLI::App& command) {
    const std::filesystem::path file = options_.model;
    for (const std::filesystem::path& output : {options_.output.path, options_.savedRecipe}) {
      if (std::error_code ignored; equivalent(output, file, ignored)) {
        throw FileError(output, "is the project of this command; choose another name");
      }
    }
    const auto has = [&](const char* name) { return command.get_option_no_throw(name) != nullptr; };
    const auto lacks = [&](const char* name) { return has(name) && command.count(name) == 0; };
    const Project::Work work = ProjectFile(file).read().work;
    options_.model = work.model;
    if (lacks("--effort")) options_.effort = work.effort;
    if (lacks("--inputs") && lacks("--text")) options_.scored = work.scored.path;
    if (!has("--calibration")) return;

    loadRecipeInto(options_, options_.recipe);  // What a given recipe remembers comes first.
    loadRecipeInto(options_, file);
    options_.loadedRecipe = {};
    if (!has("--target") && !has("--recipe")) options_.preparation.target.clear();
    const bool isCompared = has("--other") && !lacks("--other");
    if (lacks("--recipe") && lacks("--scheme") && !isCompared) options_.recipe = file;
    if (isCompared && lacks("--target")) options_.preparation.target.clear();
  }

  CLI::App app_{"Quantizes neural-network weights and shows what it does to them.",
                "quantscope-cli"};
  CLI::App* command_ = nullptr;  ///< The one being declared.
  std::map<const CLI::App*, Command> commands_;
  std::map<const CLI::Option*, std::vector<std::string>> suggestions_;
  std::string commandNames_;
  Options options_;
  std::string firstOperand_;
  std::vector<std::string> models_;
  bool sample_ = false;
  bool download_ = false;
};

}  // namespace

std::optional<Options> parseCommandLine(int argc, const char* const* argv) {
  Parser parser;
  if (argc > 2 && std::string_view(argv[1]) == "--complete") {
    for (const std::string& choice : parser.choicesFor({argv + 2, argv + argc}))
      print(choice + "\n");
    return std::nullopt;
  }
  return parser.parse(argc, argv);
}

}  // namespace quantscope::cli
