#include "engine/quality/evaluation.h"

#include <nlohmann/json.hpp>

#include "engine/quality/text_file.h"
#include "engine/runner/embedded.h"
#include "engine/text.h"

namespace quantscope {
namespace {

bool isFolder(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_directory(path, ignored);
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
      isFolder_(isFolder(input_.path)),
      text_(input_.path.empty() ? embedded::evaluationText() : "") {
  if (!input_.path.empty() && !isFolder_) text_ = readTextStart(input_.path, input_.tokens);
}

Evaluation Evaluator::operator()(const ModelPointer& model, std::span<const ResultPointer> results,
                                 Quantizer& quantizer, Task& task, const Sink& partial) const {
  Evaluation evaluation{runner_.open(model, quantizer, task)};
  Scores scores;
  std::vector<double> latest;
  const auto take = [&](const nlohmann::json& reply) {
    if (reply.contains("passages")) {
      evaluation.damage = std::make_shared<Damage>(
          withBatch(evaluation.damage ? *evaluation.damage : Damage(), reply, latest));
    } else {
      if (reply.at("first").get<bool>()) {  // It starts again where float16 has overflowed.
        scores = {};
        evaluation.damage.reset();
        evaluation.notices.clear();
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
  const nlohmann::json source{{"text", text_},
                              {"folder", isFolder_ ? input_.path.string() : ""},
                              {"tokens", input_.tokens},
                              {"context", input_.context}};
  runner_.ask({{"request", "evaluate"},
               {"source", source},
               {"details", findsDamage_},
               {"calibration", model->preparation.calibration.string()}},
              {model, results, input_.name()}, quantizer, task, take);
  return evaluation;
}

}  // namespace quantscope
