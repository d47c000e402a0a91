#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/option_values.h"
#include "app/cli/scoring.h"
#include "engine/report/json_document.h"
#include "engine/session/calibrate_request.h"

namespace quantscope::cli {
namespace {

using CalibratePointer = std::shared_ptr<CalibrateRequest>;

void printCalibration(const CalibrationResult& result, const CalibrateRequest& request) {
  const std::string source = request.input.path.string();
  print(fmt::format("Calibrated {} on {}{}, in {} on the {}\n",
                    formatCount(result.tensors, "tensor"), result.amount(),
                    source.empty() ? "" : " of " + printable(source), result.arithmetic,
                    result.network.device));
  const CalibrationExtras& extras = request.extras;
  for (const auto& path : {result.path, extras.imatrix, extras.activations, extras.keysValues}) {
    if (path.empty()) continue;
    print(fmt::format("Wrote {} ({})\n", printable(path.string()),
                      formatBytes(static_cast<std::int64_t>(file_size(path)))));
  }
}

void runCalibrate(CalibrateRequest request, const Options& options) {
  const CalibrationInput& input = request.input;
  if (input.tokens > 0 && input.tokens < input.context) {
    throw UsageError(fmt::format("--tokens must be at least the --context of {}", input.context));
  }
  request.inputs.model = modelOf(options);
  request.destination = options.output;
  request.runner = options.runner;
  Quantizer quantizer(options.device);
  const CalibrationResult result = withProgress("Calibrating", quantizer, request);

  for (const std::string& notice : result.notices) report("note: " + notice);
  if (!options.json) return printCalibration(result, request);
  json_document::Json json;
  json["tokens"] = result.tokens;
  json["tensors"] = result.tensors;
  json["figure"] = result.network.figure == Figure::Kl ? "kl" : "cosine";
  json["device"] = result.network.device;
  json["arithmetic"] = result.arithmetic;
  json["output"] = {{"path", result.path.string()}, {"bytes", file_size(result.path)}};
  json["notices"] = result.notices;
  print(json_document::dump(json) + '\n');
}

void takeCalibrationInput(Declarer& declarer, const CalibratePointer& request) {
  const auto takePath = [request](const std::string& path) { request->input.path = path; };
  declarer.takeOption("--text", "FILE",
                      "Text, Markdown or JSON chats (default: the model writes its own)", takePath);
  declarer.takeOption("--inputs", "FOLDER", "Pictures or sound, for a model that reads those",
                      takePath);
  declarer.excludes("--text", "--inputs");
  declarer.takeOption("--tokens", "N", "How many to run (default 131072 on a GPU, 4096 on a CPU)",
                      [request](const std::string& text) {
                        request->input.tokens = parseTokens("--tokens", text);
                      });
  declarer.takeOption("--context", "N", "Tokens in a chunk (default 512)",
                      [request](const std::string& text) {
                        request->input.context = parseTokens("--context", text);
                      });
  declarer.takeOption("--seed", "N", "For the model's own text and its labels (default 0)",
                      [request](const std::string& text) {
                        const auto seed = parseNumber<std::uint32_t>(text);
                        if (!seed) reject("--seed", text, "a whole number below 2^32");
                        request->input.seed = *seed;
                      });
  declarer.takeOption(
      "--dtype", "TYPE", "To compute in: f32, f16 or bf16 (default: bf16 on a GPU, else f32)",
      [request](const std::string& text) { request->input.arithmetic = parseFloatType(text); });
  declarer.suggest("--dtype", {"f32", "f16", "bf16"});
}

void takeAnswers(Declarer& declarer, const CalibratePointer& request) {
  declarer.takeOption("--answers", "FILE", "An encoder-decoder's answer to each line of the text",
                      [request](const std::string& path) { request->input.answers = path; });
  declarer.takeOption("--source-language", "CODE", "Of the text, for a tokenizer that marks it",
                      [request](const std::string& code) { request->input.sourceLanguage = code; });
  declarer.takeOption("--target-language", "CODE", "Of the answers, likewise",
                      [request](const std::string& code) { request->input.targetLanguage = code; });
  declarer.needs("--answers", "--text");
  declarer.needs("--target-language", "--answers");
}

void takeExtras(Declarer& declarer, const CalibratePointer& request) {
  declarer.takeOption("--save-imatrix", "FILE", "Also write the importance for llama-quantize",
                      [request](const std::string& path) { request->extras.imatrix = path; });
  declarer.takeOption("--save-activations", "FILE", "Also write sample inputs of each layer",
                      [request](const std::string& path) { request->extras.activations = path; });
  declarer.takeOption("--save-keys-values", "FILE", "Also write what the KV cache holds",
                      [request](const std::string& path) { request->extras.keysValues = path; });
  declarer.takeOption("--sample-tokens", "N",
                      "How many of the tokens those two hold (default 1024)",
                      [request](const std::string& text) {
                        request->extras.sampleTokens = parseTokens("--sample-tokens", text);
                      });
}

}  // namespace

void declareCalibrate(Declarer& declarer) {
  const auto request = std::make_shared<CalibrateRequest>();
  declarer.begin("calibrate",
                 [request](const Options& options) { runCalibrate(*request, options); },
                 "Run the model to learn how much each weight matters",
                 {"model-folder -o calibration.safetensors",
                  "model-folder --text chats.jsonl -o calibration.safetensors",
                  "model-folder -o calibration.safetensors --save-imatrix imatrix.gguf"});
  declarer.takeModel("MODEL");
  declarer.takeOutput("The calibration to write, for --calibration", true);
  takeCalibrationInput(declarer, request);
  takeAnswers(declarer, request);
  takeExtras(declarer, request);
  declarer.takeTrust();
  declarer.takeDevice();
}

}  // namespace quantscope::cli
