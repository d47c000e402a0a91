#include "engine/session/calibrate_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/analysis/content_key.h"
#include "engine/calibration/imatrix.h"
#include "engine/quality/documents.h"
#include "engine/quality/text_file.h"
#include "engine/targets/gguf/imatrix_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// By default a folder gives one file for so many of a text's tokens.
constexpr std::int64_t kTokensForAFile = 128;

ModelPointer withoutPreparation(const ModelPointer& model) {
  return model->source ? model->source : model;
}

/// The calibration that the model has now may be replaced, since the work does not read it.
ProtectedFiles protectedFilesFor(const CalibrateRequest& request) {
  RequestInputs inputs = request.inputs;
  inputs.model = withoutPreparation(inputs.model);
  ProtectedFiles files = protectedFilesOf(inputs, "calibration");
  files.objection = [input = request.input,
                     ofModel = std::move(files.objection)](const std::filesystem::path& path) {
    const bool isInput = wouldReplace(path, input.path) || wouldReplace(path, input.answers);
    return isInput ? "is an input of this calibration; choose another name" : ofModel(path);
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

/// Of each tensor's start, middle and end, which tells a model from its fine-tunes.
std::string digestOfWeights(const Model& model) {
  constexpr std::int64_t kSampleBytes = 1024;
  ContentKey key{};
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    const std::int64_t bytes = model.tensors()[i].readableBytes();
    if (!isFloating(model.tensors()[i].type) || bytes == 0) continue;
    std::vector<std::byte> sample(std::min(bytes, kSampleBytes));
    const std::int64_t last = bytes - std::ssize(sample);
    for (const std::int64_t offset :
         {std::int64_t{0}, last / 2 / kSampleBytes * kSampleBytes, last}) {
      model.read(i, offset, sample);
      key = keyOfBytes(key, sample);
    }
  }
  return fmt::format("{:016x}", fmt::join(key, ""));
}

std::int64_t usualAmountFor(const NetworkInfo& network) {
  const std::int64_t tokens =
      network.device == "CPU" ? CalibrationInput::kCpuTokens : CalibrationInput::kGpuTokens;
  return network.reads == "text" ? tokens : tokens / kTokensForAFile;
}

}  // namespace

bool isCalibrationOf(const PreparedModel& model, const std::filesystem::path& calibration) try {
  const auto file = openTensorFile(calibration, kCalibrationKey);
  const auto& metadata = file->catalogue().metadata;
  return metadata.contains("model") && metadata.at("model") == digestOfWeights(model.opened());
} catch (const FileError&) {
  return false;
}

std::string CalibrationResult::amount() const {
  if (network.reads == "text") return formatCount(tokens, "token");
  return formatCount(tokens, network.reads == "sound" ? "recording" : "picture");
}

CalibrationResult CalibrateRequest::operator()(Quantizer& quantizer, Task& task) const {
  Runner process(runner);
  return runOn(process, quantizer, task);
}

CalibrationResult CalibrateRequest::runOn(Runner& process, Quantizer& quantizer, Task& task) const {
  const ModelPointer model = withoutPreparation(inputs.model);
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
  result.network = process.open(model, quantizer, task);
  result.notices = result.network.notices;
  request["model"] = digestOfWeights(model->opened());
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

  if (!input.path.empty()) {
    result.notices.push_back(
        fmt::format("whoever gets the calibration can recover what it was made from, which is {}",
                    printable(input.path.string())));
  }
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
