#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/content_key.h"
#include "engine/refine/tensor_refiner.h"
#include "engine/runner/runner.h"

namespace quantscope {

struct Refinement {
  std::vector<ResultPointer> results;  ///< For each tensor: refined, or else as it was given.
  std::map<std::size_t, FeedbackOutcome> outcomes;  ///< Of the tensors that it was tried on.
  std::map<std::size_t, ContentKey> keys;           ///< Of the same, in the RefinedStore.

  std::int64_t refinedTensors() const;

  /// A sentence for each way in which tensors were damped further or rounded plainly.
  std::vector<std::string> notices(const PreparedModel& model) const;
};

/// Whether the tensor has a scale, and rows that the model's calibration knows.
bool isRefinable(const PreparedModel& model, const TensorResult& rounded);

/// Chooses the codes of `rounded` again by error feedback, under the Hessians that the runner makes
/// from the model's calibration, a layer at a time. Tensors that the RefinedStore has are taken
/// from there, so a run that was stopped goes on where it was. `sink` sees each as it is done.
Refinement refine(Runner& runner, const ModelPointer& model, std::span<const ResultPointer> rounded,
                  Effort effort, Quantizer& quantizer, Task& task,
                  const Quantizer::ResultSink& sink = {});

/// Only the tensors that the RefinedStore has, for which it needs no runner.
Refinement storedRefinement(const ModelPointer& model, std::span<const ResultPointer> rounded,
                            Effort effort, Quantizer& quantizer, Task& task);

/// As `refine` for the results of several recipes, one after another, with one pass of Hessians. It
/// only fills the store, from which `refine` then takes each recipe's tensors.
void refineIntoStore(Runner& runner, const ModelPointer& model,
                     std::span<const ResultPointer> rounded, Effort effort, Quantizer& quantizer,
                     Task& task);

}  // namespace quantscope
