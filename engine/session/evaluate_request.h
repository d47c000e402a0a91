#pragma once

#include <memory>
#include <string>

#include "engine/quality/evaluation.h"
#include "engine/session/refined_analysis.h"

/// The requests that run a model. Those that share a Runner go on Queue::Network.
namespace quantscope {

struct EvaluationResult {
  AnalysisResult analysis;
  Evaluation evaluation;
};

/// Runs the model with its own weights, and with those that the recipe or a comparison gives it.
struct EvaluateRequest {
  std::shared_ptr<Runner> runner;
  ModelPointer model;
  Recipe recipe;
  ScoredInput input;
  bool findsDamage = false;
  RefinedPointer refined;

  EvaluationResult operator()(Quantizer& quantizer, Task& task,
                              const Evaluator::Sink& partial = {}) const;
};

struct Answers {
  std::string original;
  std::string quantized;
};

/// Each model answers with its likeliest tokens, through its chat template if it has one.
struct AnswerRequest {
  std::shared_ptr<Runner> runner;
  ModelPointer model;
  Recipe recipe;
  std::string prompt;
  std::int64_t tokens = 128;  ///< The most in an answer.
  RefinedPointer refined;

  Answers operator()(Quantizer& quantizer, Task& task,
                     const std::function<void(const Answers&)>& partial = {}) const;
};

}  // namespace quantscope
