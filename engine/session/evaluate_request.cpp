#include "engine/session/evaluate_request.h"

#include <nlohmann/json.hpp>

#include "engine/analysis/alignment.h"

namespace quantscope {

EvaluationResult EvaluateRequest::operator()(Quantizer& quantizer, Task& task,
                                             const Evaluator::Sink& partial) const {
  // Whatever is wrong with the model or the input shows before the analysis, which may be long.
  const Evaluator evaluate(*runner, input, findsDamage);
  const ModelPointer aligned = alignedFor(model, recipe);
  runner->open(aligned, quantizer, task);

  constexpr std::int64_t kAnalysisShare = 100;
  constexpr std::int64_t kRunningShare = 900;
  task.expect(kAnalysisShare + kRunningShare);
  Task analyzing = task.part(kAnalysisShare);
  EvaluationResult result{analyzeWith(refined, {aligned, recipe}, quantizer, analyzing)};
  Task running = task.part(kRunningShare);
  result.evaluation = evaluate(aligned, result.analysis.results, quantizer, running, partial);
  return result;
}

Answers AnswerRequest::operator()(Quantizer& quantizer, Task& task,
                                  const std::function<void(const Answers&)>& partial) const {
  Task analyzing = task.part(0);
  const AnalysisResult analysis = analyzeWith(refined, {model, recipe}, quantizer, analyzing);
  Answers answers;
  runner->ask({{"request", "answer"}, {"prompt", prompt}, {"tokens", tokens}},
              {analysis.model, analysis.results}, quantizer, task,
              [&](const nlohmann::json& reply) {
                (reply.at("quantized").get<bool>() ? answers.quantized : answers.original) =
                    reply.at("text");
                if (partial) partial(answers);
              });
  return answers;
}

}  // namespace quantscope
