#include "engine/session/calibrate_request.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/quality/documents.h"
#include "engine/targets/gguf/imatrix_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// By default a folder gives one file for so many of a text's tokens.
constexpr std::int64_t kTokensForAFile = 128;

const ModelPointer& withoutPreparation(const ModelPointer& model) {
  return model->source ? model->source : model;
}

/// The calibration that the model has now may be replaced, since the work does not read it.
ProtectedFiles protectedFilesFor(const CalibrateRequest& request) {
  RequestInputs inputs = request.inputs;
  inputs.model = withoutPreparation(inputs.model);
  ProtectedFiles files = protectedFilesOf(inputs, "calibration");
  files.objection = [input = request.input,
                     ofModel = std::move(files.objection)](const std::filesystem::path& path) {
    std::error_code ignored;
    const bool isText =
        equivalent(input.path, path, ignored) || equivalent(input.answers, path, ignored);
    return isText ? "is the text of this calibration; choose another name" : ofModel(path);
  };
  return files;
}

/// By the names that the runner has for them.
std::map<std::string, std::filesystem::path> outputPathsOf(const CalibrateRequest& request) {
  std::map<std::string, std::filesystem::path> paths{{"calibration", request.destination.path},
                                                     {"imatrix", request.extras.imatrix},
                                                     {"activations", request.extras.activations},
                                                     {"keys_values", request.extras.keysValues}};
  std::erase_if(paths, [](auto& one) { return one.first != "calibration" && one.second.empty(); });
  std::set<std::filesystem::path> distinct;
  for (const auto& [name, path] : paths) {
    std::error_code error;
    const std::filesystem::path place = weakly_canonical(absolute(path, error), error);
    if (!error && !distinct.insert(place).second) {
      throw FileError(path, "is given for two outputs; each needs a name of its own");
    }
  }
  return paths;
}

nlohmann::json sourceFor(const CalibrationInput& input) {
  std::error_code ignored;
  const bool isFolder = input.answers.empty() && is_directory(input.path, ignored);
  const std::int64_t most =
      std::max(input.context, input.tokens > 0 ? input.tokens : CalibrationInput::kGpuTokens);
  nlohmann::json documents = nlohmann::json::array();
  if (!input.answers.empty()) {
    documents = readPairs(input.path, input.answers, most);
  } else if (!input.path.empty() && !isFolder) {
    documents = readDocuments(input.path, most);
  }
  nlohmann::json source{{"folder", isFolder ? input.path.string() : ""},
                        {"context", input.context},
                        {"has_answers", !input.answers.empty()},
                        {"source_language", input.sourceLanguage},
                        {"target_language", input.targetLanguage}};
  source["documents"] = std::move(documents);
  return source;
}

std::int64_t usualAmountFor(const NetworkInfo& network) {
  const std::int64_t tokens =
      network.device == "CPU" ? CalibrationInput::kCpuTokens : CalibrationInput::kGpuTokens;
  return network.reads == "text" ? tokens : tokens / kTokensForAFile;
}

}  // namespace

std::string CalibrationResult::amount() const {
  if (network.reads == "text") return formatCount(tokens, "token");
  return formatCount(tokens, network.reads == "sound" ? "recording" : "picture");
}

CalibrationResult CalibrateRequest::operator()(Quantizer& quantizer, Task& task) const {
  const ModelPointer& model = withoutPreparation(inputs.model);
  const std::map<std::string, std::filesystem::path> paths = outputPathsOf(*this);
  std::map<std::string, OutputFile> files;
  nlohmann::json outputs;
  for (const auto& [name, path] : paths) {
    const OutputFile& file =
        files.try_emplace(name, path, destination.replace, protectedFilesFor(*this)).first->second;
    if (name != "imatrix") outputs[name] = file.pathForChild().string();
  }
  if (!extras.imatrix.empty()) gguf::requireImatrixNames(*model);
  nlohmann::json request{
      {"request", "calibrate"},
      {"seed", input.seed},
      {"dtype", std::string(input.arithmetic ? toString(*input.arithmetic) : "")},
      {"outputs", outputs},
      {"sample_size", extras.sampleTokens}};
  request["source"] = sourceFor(input);

  CalibrationResult result{destination.path};
  Runner process(runner);
  result.network = process.open(model, quantizer, task);
  request["source"]["tokens"] = input.tokens > 0 ? input.tokens : usualAmountFor(result.network);
  process.ask(std::move(request), {model, {}, input.path}, quantizer, task,
              [&](const nlohmann::json& reply) {
                if (reply.contains("notice")) {
                  result.notices.push_back(printable(reply.at("notice").get<std::string>()));
                } else if (reply.contains("unwritten")) {
                  throw FileError(paths.at(reply.value("unwritten", "")),
                                  "cannot be written: " + reply.value("cause", ""));
                } else {
                  result.tokens = reply.at("size");
                  result.tensors = reply.at("tensors");
                  result.arithmetic = reply.at("arithmetic");
                }
              });

  for (const auto& [name, path] : outputs.items()) files.at(name).commit();
  if (!extras.imatrix.empty()) {
    std::ranges::move(gguf::writeImatrix(*model, destination.path, files.at("imatrix")),
                      std::back_inserter(result.notices));
  }
  return result;
}

std::vector<std::string> SaveImatrixRequest::operator()(Task& /*task*/) const {
  if (std::error_code ignored; equivalent(calibration, destination.path, ignored)) {
    throw FileError(destination.path, "is the calibration itself; choose another name");
  }
  OutputFile file = createOutput(inputs, destination, "importance matrix");
  return gguf::writeImatrix(*withoutPreparation(inputs.model), calibration, file);
}

}  // namespace quantscope
