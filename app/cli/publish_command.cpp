#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/option_values.h"
#include "app/cli/scoring.h"
#include "app/cli/table.h"
#include "engine/report/json_document.h"
#include "engine/report/quality_json.h"
#include "engine/session/publish_request.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

/// The options that only `publish` has.
struct PublishOptions {
  PublishRequest request;
  std::string format;
  std::vector<std::string> presets;
  std::vector<Rung> budgets;
  std::filesystem::path recipe;
};

std::vector<std::string> itemsOf(const std::string& option, const std::string& text) {
  std::vector<std::string> items;
  for (const std::string_view item : partsOf(text, ",")) items.emplace_back(trimmed(item));
  if (items.empty()) reject(option, text, "a list with commas");
  return items;
}

const Target& formatOf(const PublishOptions& own, const Options& options,
                       const ModelPointer& model) {
  if (!own.format.empty()) return *targetNamed(own.format);
  if (const Target* remembered = targetNamed(options.preparation.target)) return *remembered;
  for (const std::string& preset : own.presets) {
    if (const Target* implied = targetOfPreset(preset)) return *implied;
  }
  return *withProgress("Preparing", [&](Task& task) { return &formatToPublish(model, task); });
}

std::vector<Rung> ladderOf(const PublishOptions& own, const Options& options,
                           const Target& target) {
  const bool suggests = own.presets.empty() && own.budgets.empty() && own.recipe.empty();
  std::vector<Rung> ladder;
  try {
    for (const std::string& text : suggests ? suggestedLadder(target) : own.presets) {
      ladder.push_back(parseRung(text, target));
    }
  } catch (const std::invalid_argument& error) {
    throw UsageError(std::string("--presets: ") + error.what());
  }
  if (!own.recipe.empty()) {
    ladder.push_back(
        {.label = "MIX-" + own.recipe.stem().string(), .recipe = options.loadedRecipe});
  }
  ladder.insert(ladder.end(), own.budgets.begin(), own.budgets.end());
  return ladder;
}

void printPublishedJson(const PublishRequest& request, const PublishResult& result) {
  using json_document::Json;
  Json files = Json::array();
  for (const PublishedFile& file : result.files) {
    files.push_back({{"name", file.name},
                     {"bytes", file.bytes},
                     {"label", file.label},
                     {"bits_per_weight", file.bitsPerWeight},
                     {"refined_tensors", file.refinedTensors},
                     {"quality", file.quality ? qualityJson(*file.quality) : Json()},
                     {"runtimes", file.runtimes},
                     {"command", file.command},
                     {"kept", std::ranges::count(result.kept, file.name) > 0}});
  }
  const Json json{{"folder", request.folder.string()},
                  {"format", request.preparation.target},
                  {"card", json_document::orNull(result.card)},
                  {"files", files},
                  {"notices", result.notices},
                  {"failures", result.failures}};
  print(json_document::dump(json) + '\n');
}

void printPublished(const PublishRequest& request, const PublishResult& result) {
  if (result.files.empty()) return;
  const std::optional<Quality>& first = result.files.front().quality;
  Table table({{"File"},
               {"Size", kRight},
               {"Bits", kRight},
               {titleOf(first ? first->figure : Figure::Kl), kRight},
               {"Perplexity", kRight},
               {""}});
  for (const PublishedFile& file : result.files) {
    const std::optional<Quality>& quality = file.quality;
    table.add({file.name, formatBytes(file.bytes), fmt::format("{:.2f}", file.bitsPerWeight),
               quality ? formatQuality(*quality) : "not measured",
               quality && quality->perplexity ? fmt::format("{:.3f}", *quality->perplexity) : "",
               std::ranges::count(result.kept, file.name) > 0 ? "there already" : ""});
  }
  table.print();
  print(fmt::format("\nThe model card is {}. Nothing was uploaded.\n",
                    printable((request.folder / result.card).string())));
}

PublishResult publishWithProgress(const PublishRequest& request, const DeviceOptions& device) {
  Quantizer quantizer(device);
  ProgressBar bar("Publishing");
  return request(quantizer, bar.task(), [&](const PublishEvent& event) {
    bar.clear();
    if (!event.note.empty()) report("note: " + event.note);
    if (event.activity.empty()) return;
    report(lowerCased(event.activity) + (event.names.size() == 1 ? ' ' + event.names.front() : ""));
  });
}

void runPublish(PublishOptions own, Options options) {
  PublishRequest& request = own.request;
  if (targetOfPreset(own.recipe.string())) throw UsageError("give a preset with --presets");
  if (request.calibration.tokens > 0 && !options.calibrateOn) {
    throw UsageError("--calibration-tokens needs --calibrate or --calibrate-on");
  }
  request.input.path = options.scored;
  if (request.input.tokens < request.input.context) {
    throw UsageError(
        fmt::format("--tokens must be at least the --context of {}", request.input.context));
  }
  loadRecipeInto(options, own.recipe);
  request.model = withProgress("Opening", OpenRequest{options.model});
  const Target& target = formatOf(own, options, request.model);
  request.preparation = options.preparation;
  request.preparation.target = target.name;
  request.ladder = ladderOf(own, options, target);
  request.folder = options.output.path;
  request.replace = options.output.replace;
  if (options.calibrateOn) {
    request.calibrating = Calibrating::Always;
    request.calibration.path = *options.calibrateOn;
  }
  request.feedback = options.feedback;
  request.effort = options.effort;
  request.runner = options.runner;
  options.device.storesSearches = true;

  const PublishResult result = publishWithProgress(request, options.device);
  options.json ? printPublishedJson(request, result) : printPublished(request, result);
  const auto couldBeBetter = [](const PublishedFile& file) {
    return file.quality && file.calibration.empty();
  };
  if (std::ranges::any_of(result.files, couldBeBetter)) {
    report("note: with --calibrate, files of the same sizes would be closer to the original");
  }
  if (result.failures.empty()) return;
  flushOutput();
  for (const std::string& failure : result.failures) report(failure);
  throw FileError(request.folder, "lacks " + formatCount(std::ssize(result.failures), "file"));
}

void takeLadder(Declarer& declarer, const std::shared_ptr<PublishOptions>& own) {
  declarer.takeOption(
      "--presets", "LIST", "Presets or schemes, as Q4_K_M,Q8_0 (default: three usual ones)",
      [own](const std::string& text) { own->presets = itemsOf("--presets", text); });
  declarer.takeOption("--sizes", "LIST", "The best file within each size, as 2GB,3.5GiB or 4.5bpw",
                      [own](const std::string& text) {
                        for (const std::string& size : itemsOf("--sizes", text)) {
                          own->budgets.push_back(rungOf(parseBudget(size)));
                        }
                      });
  declarer.takeOption("--max-kl", "LIST", "The smallest file within each divergence, as 0.1,0.02",
                      [own](const std::string& text) {
                        for (const std::string& limit : itemsOf("--max-kl", text)) {
                          own->budgets.push_back(rungOf({.divergence = parseDivergence(limit)}));
                        }
                      });
  declarer.takeOption("--recipe", "FILE", "One more file, from a recipe of your own",
                      [own](const std::string& path) { own->recipe = path; });
  declarer.takeOption(
      "--format", "NAME", "gguf where the model allows it, or one of " + listTargets(),
      [own](const std::string& text) { own->format = parseTarget("--format", text); });
  declarer.suggest("--format", namesOfRows(targetTable()));
  const auto presets = targetNamed("gguf")->presets;
  declarer.suggest("--presets", {presets.begin(), presets.end()});
}

void takeOrigin(Declarer& declarer, const std::shared_ptr<PublishRequest>& request) {
  declarer.takeOption("--name", "NAME",
                      "What the names of the files begin with (default: the model's)",
                      [request](const std::string& text) { request->name = text; });
  declarer.takeOption("--license", "ID", "As apache-2.0 (default: what the model's own card says)",
                      [request](const std::string& text) { request->licence = text; });
  declarer.takeOption("--base-model", "ORG/NAME", "The original's name on the Hub",
                      [request](const std::string& text) {
                        if (!isRepositoryName(text)) reject("--base-model", text, "org/name");
                        request->baseModel = text;
                      });
}

}  // namespace

void declarePublish(Declarer& declarer) {
  const auto own = std::make_shared<PublishOptions>();
  const std::shared_ptr<PublishRequest> request(own, &own->request);
  declarer.begin(
      "publish", [own](const Options& options) { runPublish(*own, options); },
      "Write a set of quantized files with their model card",
      {"model-folder --calibrate -o Model-GGUF",
       "model-folder --presets Q4_K_M,Q6_K --sizes 2GB --text book.txt -o Model-GGUF",
       "model-folder --format compressed-tensors --presets int4:b128,int8:row -o Model-vLLM"});
  declarer.takeModel("MODEL");
  declarer.takeOutput("The folder to write, or to go on with", true);
  takeLadder(declarer, own);
  takeOrigin(declarer, request);
  declarer.takeCalibration();
  declarer.takeOwnCalibration();
  declarer.takeOption("--calibration-tokens", "N",
                      "For those two (default 131072 on a GPU, 4096 on a CPU)",
                      [request](const std::string& text) {
                        request->calibration.tokens = parseTokens("--calibration-tokens", text);
                      });
  declarer.takeRounding();
  takeScoredChunks(declarer, {request, &request->input});
  declarer.takeFlag("--no-run", "Neither calibrate, refine nor measure",
                    [request] { request->runs = false; });
  for (const char* option : {"--max-kl", "--calibrate", "--calibrate-on", "--text", "--inputs"}) {
    declarer.excludes("--no-run", option);
  }
  declarer.takeFlag("--no-trial", "Do not load a finished folder in transformers to check it",
                    [request] { request->tries = false; });
  declarer.takeTrust();
  declarer.takeDevice();
}

}  // namespace quantscope::cli
