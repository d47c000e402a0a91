#include "app/cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <map>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/declarer.h"
#include "engine/planner/budget.h"

namespace quantscope::cli {
namespace {

constexpr int kMostThreads = 1024;

std::optional<std::int64_t> wholeNumber(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool valid = error == std::errc() && end == text.data() + text.size() && number >= 0;
  return valid ? std::optional(number) : std::nullopt;
}

Range parseBlocks(const std::string& text) {
  const std::size_t colon = text.find(':');
  const std::string from = text.substr(0, colon);
  std::optional<std::int64_t> begin = wholeNumber(from);
  std::optional<std::int64_t> end;
  if (colon != std::string::npos) {
    if (from.empty()) begin = 0;
    end = colon + 1 == text.size() ? INT64_MAX : wholeNumber(text.substr(colon + 1));
  } else if (begin && *begin < INT64_MAX) {
    end = *begin + 1;
  }
  if (!begin || !end || *begin >= *end) reject("--blocks", text, "A:B with A below B, as 0:4");
  return {*begin, *end};
}

std::vector<std::int64_t> parseShape(const std::string& text) {
  std::vector<std::int64_t> shape;
  for (const std::string& word : CLI::detail::split(CLI::detail::to_lower(text), 'x')) {
    shape.push_back(wholeNumber(word).value_or(0));
  }
  if (std::count(shape.begin(), shape.end(), 0) > 0 || !wholeNumber(text.substr(text.size() - 1))) {
    reject("--shape", text, "lengths above 0 joined by x, as 64x768");
  }
  return shape;
}

DeviceChoice parseBackend(const std::string& text) {
  const std::map<std::string, DeviceChoice> choices = {
      {"auto", DeviceChoice::Auto}, {"cuda", DeviceChoice::Cuda}, {"cpu", DeviceChoice::Cpu}};
  const auto found = choices.find(CLI::detail::to_lower(text));
  if (found == choices.end()) reject("--backend", text, "auto, cuda or cpu");
  return found->second;
}

int parseThreads(const std::string& text) {
  const std::optional<std::int64_t> count = wholeNumber(text);
  if (!count || *count > kMostThreads) {
    reject("--threads", text, "a number up to " + std::to_string(kMostThreads));
  }
  return static_cast<int>(*count);
}

DataType parseDecodedType(const std::string& text) {
  const std::map<std::string, DataType> types = {
      {"f32", DataType::F32}, {"f16", DataType::F16}, {"bf16", DataType::BF16}};
  const std::string wanted = CLI::detail::to_lower(text);
  for (const auto& [name, type] : types) {
    if (wanted == name || wanted == toString(type)) return type;
  }
  reject("--dtype", text, "f32, f16 or bf16");
}

std::string parseTarget(const std::string& option, const std::string& text) {
  const Target* target = targetNamed(CLI::detail::trim_copy(text));
  if (!target) reject(option, text, "one of " + listTargets());
  return std::string(target->name);
}

std::int64_t parseShardSize(const std::string& text) try {
  return parseSize(text);
} catch (const BudgetError&) {
  reject("--shard-size", text, "a size such as 500MB or 2GiB");
}

/// Declares the commands, each with the options that apply to it.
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

    begin("info", runInfo, "List a model's tensors", {"model.safetensors", "model-folder --json"});
    takeModel("MODEL");

    begin("schemes", runSchemes, "List the schemes and their options", {"--json"});

    begin("analyze", runAnalyze, "Show each tensor's error and size under a scheme",
          {"model.safetensors --scheme kbit4", "model-folder --recipe mix.json --json"});
    takeModel("MODEL");
    takeRecipe();
    takeTarget();
    takeCalibration();
    takeDevice();
    takeHistograms();
    takeOutput("Also save the analysis, as FILE.h5, for the window to open anywhere", false);
    takeFlag("--no-sweep", "Save the analysis without the sweep, which takes longer than the rest",
             [this] { options_.sweep = false; });

    begin("bytes", runBytes, "Show a tensor's packed bytes, field by field",
          {"model.safetensors h.0.mlp.c_fc.weight --scheme kbit3 --blocks 0:4",
           "model.keras dense/kernel --scheme uniquant4 --hex",
           "model.keras dense/kernel --scheme uniquant4 --blocks 0 --literal"});
    takeModel("MODEL");
    command_->add_option("TENSOR", options_.tensor, "The tensor's name")->type_name("");
    takeValue("--blocks", "A:B", "Only the blocks from A up to, but not including, B",
              [this](const std::string& text) { options_.blocks = parseBlocks(text); });
    CLI::Option* bare =
        command_
            ->add_flag("--hex", options_.hex, "Print only the hex digits, a line for each plane")
            ->excludes("--json");
    for (CLI::Option* flag : takeReading("Also list the values: ")) flag->excludes(bare);
    takeRecipe();
    takeTarget();
    takeCalibration();
    takeDevice();

    begin("export", runExport, "Write the quantized model",
          {"model-folder --recipe Q4_K_M -o model.gguf",
           "model-folder --scheme nf4 --format bitsandbytes -o model-nf4",
           "model-folder --scheme int4:b128 --format compressed-tensors --dry-run",
           "model.safetensors --scheme int4:b64 -o model-int4.safetensors"});
    takeModel("MODEL");
    takeOutput("The file or folder to write", false);
    takeValue("--format", "NAME", "Instead of going by the extension: " + listTargets(),
              [this](const std::string& text) {
                options_.output.format = parseTarget("--format", text);
              });
    takeFlag("--dry-run", "Write nothing; list the exact size, and what is kept or falls back",
             [this] { options_.dryRun = true; });
    takeValue(
        "--shard-size", "SIZE", "The most in one file of a folder (default 2GiB)",
        [this](const std::string& text) { options_.output.shardBytes = parseShardSize(text); });
    takeFlag("--strict", "Refuse if a tensor would fall back to another scheme",
             [this] { options_.output.strict = true; });
    takeRecipe();
    takeCalibration();
    takeDevice();
    takeHistograms();

    begin("decode", runDecode, "Write a model's values as plain safetensors",
          {"model-kbit4.h5 -o decoded.safetensors --dtype bf16",
           "kernel.hex --hex --scheme uniquant4:b32 --shape 64x768 -o kernel.safetensors"});
    takeModel("MODEL");
    takeOutput("The file to write", true);
    takeValue("--dtype", "TYPE", "Of floating and quantized tensors: f32 (default), f16 or bf16",
              [this](const std::string& text) { options_.decodedType = parseDecodedType(text); });
    takeHexText();
    takeDeviceWith("Accepted as in the other commands; decoding runs on the CPU");

    for (const auto declare : {declareCompare, declarePlan, declareKvCache, declareReport})
      declare(*this);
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
    settleOperands(app_.get_subcommands().front()->get_name());
    return options_;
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
      } catch (const BudgetError& error) {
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

  void takeTarget() override {
    takeValue("--target", "FORMAT",
              "See the model as this export format stores it: " + listTargets(),
              [this](const std::string& text) {
                options_.preparation.target = parseTarget("--target", text);
              });
  }

  void takeCalibration() override {
    takeValue("--imatrix", "FILE",
              "llama.cpp's importance matrix, to weigh errors and steer searches",
              [this](const std::string& text) { options_.preparation.imatrix = text; });
    takeValue("--activations", "FILE", "Sample inputs of the layers, for their output error",
              [this](const std::string& text) { options_.preparation.activations = text; });
  }

  void takeModel(const std::string& name) override {
    command_
        ->add_option(name, firstOperand_,
                     "A weight file, a shard index, a model folder or a cached org/name")
        ->type_name("");
    command_->add_flag("--sample", sample_, "Use the built-in synthetic model instead of MODEL");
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
              "Also write the recipe in use, such as a preset, to a new file",
              [this](const std::string& text) { options_.savedRecipe = text; });
    command_->add_flag("--all", options_.all, "Quantize biases, norms and small tensors too");
  }

  std::vector<CLI::Option*> takeReading(const std::string& lead) {
    const auto take = [&](const char* name, const char* help, bool ReadingMode::* part, bool on) {
      const auto set = [this, part, on] {
        if (!options_.reading) options_.reading.emplace();
        (*options_.reading).*part = on;
      };
      return command_->add_flag_callback(name, set, lead + help);
    };
    CLI::Option* balanced =
        take("--balanced", "codes less their bias", &ReadingMode::balanced, true);
    return {balanced,
            take("--unbalanced", "codes with their bias", &ReadingMode::balanced, false)
                ->excludes(balanced),
            take("--literal", "not multiplied by the scale", &ReadingMode::literal, true)};
  }

  void takeHexText() {
    CLI::Option* hex =
        command_->add_flag("--hex", options_.hex, "MODEL is the hex text of one packed tensor");
    CLI::Option* scheme =
        takeValue("--scheme", "SCHEME", "Of the hex text", [this](const std::string& text) {
          options_.scheme = parseChoice(text);
          if (!*options_.scheme) reject("--scheme", text, "the scheme that packed the bytes");
        });
    CLI::Option* shape =
        takeValue("--shape", "RxC", "Of the hex text: rows x row length, or any other axes",
                  [this](const std::string& text) { options_.shape = parseShape(text); });
    hex->needs(scheme->needs(hex))->needs(shape->needs(hex))->excludes("--sample");
    for (CLI::Option* flag : takeReading("Read hex text as: ")) flag->needs(hex);
  }

  void takeDevice() override { takeDeviceWith("auto (default), cuda or cpu"); }

  void takeDeviceWith(const std::string& backendHelp) {
    takeValue("--backend", "NAME", backendHelp,
              [this](const std::string& text) { options_.device.choice = parseBackend(text); });
    takeValue("--gpu-memory", "SIZE", "The most GPU memory to use, as 4GiB (default: what is free)",
              [this](const std::string& text) { options_.device.gpuMemory = parseSize(text); });
    takeValue("--threads", "N", "Threads on the CPU (default: one for each core)",
              [this](const std::string& text) { options_.device.threads = parseThreads(text); });
  }

  void takeHistograms() override {
    command_->add_flag("--histograms", options_.histograms, "Add histograms and the use of codes")
        ->needs("--json");
  }

  void takeOutput(const std::string& help, bool required) override {
    takeValue("-o,--output", "FILE", help, [this](const std::string& text) {
      options_.output.path = text;
    })->required(required);
    command_->add_flag("--force", options_.output.replace, "Replace the file if it exists");
  }

  /// With --sample there is no MODEL, so TENSOR comes first.
  void settleOperands(const std::string& command) {
    if (!app_.get_subcommand(command)->get_option_no_throw("--sample")) return;
    if (sample_ && command == "bytes" && options_.tensor.empty()) {
      options_.tensor = std::exchange(firstOperand_, {});
    }
    if (sample_ && !firstOperand_.empty()) throw UsageError("give MODEL or --sample, not both");
    if (!sample_ && firstOperand_.empty()) throw UsageError("MODEL or --sample is needed");
    options_.model = firstOperand_;
    if (command == "bytes" && options_.tensor.empty()) {
      throw UsageError("TENSOR is needed; `quantscope-cli info` lists the names");
    }
    if (command == "export") settleExport();
    if (command == "decode" &&
        CLI::detail::to_lower(options_.output.path.extension()) != ".safetensors") {
      throw UsageError("a decoded model is safetensors; end its name in .safetensors");
    }
  }

  void settleExport() {
    const Destination& output = options_.output;
    if (output.path.empty() && (!options_.dryRun || output.format.empty())) {
      throw UsageError(options_.dryRun ? "--format or --output is required"
                                       : "--output is required");
    }
    const Target* target =
        output.format.empty() ? targetImpliedBy(output.path) : targetNamed(output.format);
    if (!target) {
      throw UsageError(
          "the name " + output.path.string() +
          " implies no format; change its extension or give --format: " + listTargets());
    }
    options_.preparation.target = target->name;
  }

  CLI::App app_{"Quantizes neural-network weights and shows what it does to them.",
                "quantscope-cli"};
  CLI::App* command_ = nullptr;  ///< The one being declared.
  std::map<const CLI::App*, Command> commands_;
  std::string commandNames_;
  Options options_;
  std::string firstOperand_;
  bool sample_ = false;
};

}  // namespace

void reject(const std::string& option, const std::string& value, const std::string& wanted) {
  throw UsageError(option + " takes " + wanted + ", not '" + value + "'");
}

std::optional<Options> parseCommandLine(int argc, const char* const* argv) {
  try {
    return Parser().parse(argc, argv);
  } catch (const SchemeError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace quantscope::cli
