#include "engine/session/graph_request.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "engine/analysis/fixed_results.h"
#include "engine/platform/environment.h"
#include "engine/runner/connection.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "engine/text.h"
#include "engine/writers/output.h"

namespace quantscope {
namespace {

constexpr std::int64_t kGraphStepShare = 1000;

std::filesystem::path graphFileOf(const PreparedModel& model) {
  const Catalogue& opened = model.opened().catalogue();
  if (!isOnnxGraph(model))
    throw FileError(opened.subject(), "is not an ONNX model, and so cannot be run beside one");
  return absolute(opened.files.front());
}

ModelPointer preparedAsGraph(const ModelPointer& model, Task& task) {
  Preparation preparation = model->preparation;
  if (preparation.target != "onnx") preparation.target = "simulated";
  return prepare(model, preparation, task);
}

/// An export that is never committed, so that nothing is left of it however the program ends.
void writeCopy(const AnalysisResult& analysis, const std::filesystem::path& path, Output& output,
               Quantizer& quantizer, Task& task) {
  for (const TensorInfo& tensor : analysis.model->tensors()) task.expect(tensor.readableBytes());
  const ExportInput input{analysis.model,
                          analysis.results,
                          "the quantized copy of " + analysis.model->catalogue().title,
                          {path}};
  arrangementOf(*analysis.model)->layOut(input, task).write(quantizer, output, task);
}

GraphOutputError outputErrorIn(const nlohmann::json& reply) {
  const auto figure = [&](const char* key) {
    return reply.contains(key) ? std::optional(reply.at(key).get<double>()) : std::nullopt;
  };
  return {reply.at("output"), figure("relative"), figure("cosine"), figure("largest"),
          reply.at("note")};
}

}  // namespace

bool isOnnxGraph(const PreparedModel& model) {
  return model.hasWeights() && model.opened().catalogue().format == "ONNX";
}

GraphEvaluation EvaluateGraphRequest::operator()(Quantizer& quantizer, Task& task) const {
  const std::filesystem::path original = graphFileOf(*model);
  std::filesystem::path other = model->fixed ? graphFileOf(*openModel(model->fixed->other)) : "";
  if (std::error_code ignored; !exists(samples, ignored))
    throw FileError(samples, "does not exist");
  Connection connection(1);

  task.expect(3 * kGraphStepShare);
  Task analyzing = task.part(kGraphStepShare);
  GraphEvaluation result{
      AnalyzeRequest{preparedAsGraph(model, analyzing), recipe}(quantizer, analyzing)};
  Task writing = task.part(kGraphStepShare);
  std::optional<Output> copy;
  if (!model->fixed) {
    const std::string folder = environment("TMPDIR");
    const auto path =
        std::filesystem::path(folder.empty() ? "/var/tmp" : folder) / "quantscope-copy.onnx";
    writeCopy(result.analysis, path, copy.emplace(path, false, true, ProtectedFiles()), quantizer,
              writing);
    other = copy->file().pathForChild();
  }

  const nlohmann::json request{{"request", "compare_graphs"},
                               {"path", original.string()},
                               {"other", other.string()},
                               {"is_copy", copy.has_value()},
                               {"folder", absolute(samples).string()},
                               {"threads", quantizer.options().threads}};
  std::int64_t done = 0;
  connection.ask(request, task, [&](const nlohmann::json& reply) {
    if (reply.contains("error")) {
      const std::string subject = reply.value("subject", "");
      const std::string cause = printable(reply.value("error", ""));
      if (subject == "text") throw FileError(samples, cause);
      if (subject != "weights") throw FileError(original, cause);
      throw copy ? FileError(original, "once it is quantized, " + cause) : FileError(other, cause);
    }
    if (reply.contains("progress")) {
      const auto reached =
          static_cast<std::int64_t>(reply.at("progress").get<double>() * kGraphStepShare);
      return task.advance(reached - std::exchange(done, reached));
    }
    result.samples = reply.at("samples");
    result.outputs.push_back(outputErrorIn(reply));
  });
  return result;
}

}  // namespace quantscope
