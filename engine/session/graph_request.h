#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/session/requests.h"

namespace quantscope {

/// How far one output of a graph moves, over all samples.
struct GraphOutputError {
  std::string name;
  std::optional<double> relative;  ///< ‖ŷ − y‖ / ‖y‖
  std::optional<double> cosine;
  std::optional<double> largest;
  std::string note;  ///< Why it has no figures.
};

struct GraphEvaluation {
  AnalysisResult analysis;
  std::int64_t samples = 0;
  std::vector<GraphOutputError> outputs;
};

bool isOnnxGraph(const PreparedModel& model);

/// Has the runner's ONNX Runtime run an ONNX model and its quantized form. That is the other file
/// of a comparison, the export of the target onnx, or else the graph with decoded values.
struct EvaluateGraphRequest {
  ModelPointer model;
  Recipe recipe;
  std::filesystem::path samples;  ///< A .npz file with the graph's inputs, or a folder of them.

  GraphEvaluation operator()(Quantizer& quantizer, Task& task) const;
};

}  // namespace quantscope
