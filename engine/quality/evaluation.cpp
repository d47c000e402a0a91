#include "engine/quality/evaluation.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/quality/documents.h"
#include "engine/runner/embedded.h"
#include "engine/text.h"

namespace quantscope {
namespace {

nlohmann::json scoredSourceOf(const ScoredInput& input) {
  nlohmann::json source{
      {"text", ""}, {"folder", ""}, {"tokens", input.tokens}, {"context", input.context}};
  if (input.path.empty()) {
    source["text"] = embedded::evaluationText();
  } else if (std::error_code ignored; is_directory(input.path, ignored)) {
    source["folder"] = input.path.string();
  } else {
    source["documents"] = readDocuments(input.path, input.tokens);
  }
  return source;
}

std::vector<std::string> noticesOfNetwork(const NetworkInfo& network,
                                          std::span<const NetworkTensor> tensors,
                                          std::span<const ResultPointer> results) {
  std::vector<std::string> notices = network.notices;
  const auto isLeftOut = [&](const NetworkTensor& tensor) {
    return !results.empty() && results[tensor.prepared]->assignment.scheme &&
           std::ranges::count(network.ignored, tensor.name) > 0;
  };
  if (const auto first = std::ranges::find_if(tensors, isLeftOut); first != tensors.end()) {
    notices.push_back(
        fmt::format("the figures leave out {} that the network does not use, such as {}",
                    formatCount(std::ranges::count_if(tensors, isLeftOut), "quantized tensor"),
                    inQuotes(first->name)));
  }
  return notices;
}

void addScores(Scores& scores, const nlohmann::json& batch) {
  const auto append = [&](const char* key, std::vector<double>& column) {
    if (!batch.contains(key)) return;
    for (const nlohmann::json& one : batch.at(key)) {
      column.push_back(one.is_boolean() ? static_cast<double>(one.get<bool>()) : one.get<double>());
    }
  };
  append("divergences", scores.divergences);
  append("agreements", scores.agreements);
  append("original_likelihoods", scores.originalLikelihoods);
  append("likelihoods", scores.likelihoods);
}

std::vector<Prediction> predictionsIn(const nlohmann::json& batch, const char* key,
                                      std::size_t row) {
  std::vector<Prediction> predictions;
  if (!batch.contains(key)) return predictions;
  for (const nlohmann::json& one : batch.at(key).at(row)) {
    predictions.push_back({one.at(0), one.at(1)});
  }
  return predictions;
}

/// `divergences` are those of the batch.
Damage withBatch(Damage damage, const nlohmann::json& batch,
                 const std::vector<double>& divergences) {
  if (batch.contains("state_errors")) batch.at("state_errors").get_to(damage.stateErrors);
  std::size_t row = 0;
  for (const nlohmann::json& passage : batch.at("passages")) {
    std::vector<Piece>& pieces = damage.passages.emplace_back();
    for (const nlohmann::json& text : passage.at(0)) pieces.push_back({text});
    for (const std::size_t scored : passage.at(1)) {
      Piece& piece = pieces.at(scored);
      piece.divergence = divergences.at(row);
      piece.originalTop = predictionsIn(batch, "original_top", row);
      piece.top = predictionsIn(batch, "top", row++);
    }
  }
  return damage;
}

}  // namespace

Evaluator::Evaluator(Runner& runner, ScoredInput input, bool findsDamage)
    : runner_(runner),
      input_(std::move(input)),
      findsDamage_(findsDamage),
      source_(std::make_shared<nlohmann::json>(scoredSourceOf(input_))) {}

void Evaluator::check(const ModelPointer& model, Quantizer& quantizer, Task& task) const {
  runner_.ask({{"request", "check"}, {"source", *source_}}, {model, {}, input_.name()}, quantizer,
              task, [](const nlohmann::json&) {});
}

Evaluation Evaluator::operator()(const ModelPointer& model, std::span<const ResultPointer> results,
                                 Quantizer& quantizer, Task& task, const Sink& partial) const {
  Evaluation evaluation{runner_.open(model, quantizer, task)};
  std::vector<std::string> notices =
      noticesOfNetwork(evaluation.network, runner_.tensors(), results);
  Scores scores;
  std::vector<double> latest;
  const auto take = [&](const nlohmann::json& reply) {
    if (reply.contains("overlap")) {
      notices.push_back(input_.name().string() + ' ' + printable(reply.value("overlap", "")));
      return;
    }
    if (reply.contains("passages")) {
      evaluation.damage = std::make_shared<Damage>(
          withBatch(evaluation.damage ? *evaluation.damage : Damage(), reply, latest));
    } else {
      if (reply.at("first").get<bool>()) {  // It starts again where float16 has overflowed.
        scores = {};
        evaluation.damage.reset();
        evaluation.notices = notices;
        for (const std::string& notice : reply.value("notices", std::vector<std::string>())) {
          evaluation.notices.push_back(printable(notice));
        }
      }
      addScores(scores, reply);
      reply.at("divergences").get_to(latest);
      evaluation.run = reply.at("size");
      evaluation.total = reply.at("total");
      evaluation.arithmetic = reply.at("arithmetic");
      if (partial || evaluation.isComplete()) {
        evaluation.quality = qualityOf(scores, evaluation.network.figure);
      }
    }
    if (partial) partial(evaluation);
  };
  runner_.ask({{"request", "evaluate"},
               {"source", *source_},
               {"may_overlap", input_.mayOverlap},
               {"details", findsDamage_},
               {"kv_type", input_.kvType},
               {"calibration", model->preparation.calibration.string()}},
              {model, results, input_.name()}, quantizer, task, take);
  return evaluation;
}

}  // namespace quantscope
