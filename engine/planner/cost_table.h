#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/planner/knapsack.h"
#include "engine/planner/sensitivity.h"
#include "engine/refine/expected_gain.h"

namespace quantscope {

class CostStore;

/// Where a CostTable takes its figures from.
struct Measuring {
  bool isCached = false;  ///< Whether they are looked for on disk, and kept there.

  /// Unless it is zero, those that are not known are only estimated, from about so many weights.
  std::int64_t sampleWeights = 0;

  /// In a model of so many weights, a tensor's other searches are inferred from its first.
  std::int64_t inferringFrom = std::int64_t{1} << 31;
};

/// What each of several recipes costs on each tensor of a model. A tensor is measured once for
/// each scheme, however many recipes or fall-backs lead to it.
class CostTable {
 public:
  /// One way to store a tensor.
  struct Form {
    OptionalScheme assigned;  ///< As far as the headers tell.
    OptionalScheme asked;     ///< What a rule must say to get it: the same, wherever that works.
    Assignment outcome;
    double loss = 0;
    double noise = 0;  ///< Σ(w − ŵ)² / Σw², at most 1.
    bool isKnown = false;
    bool isDeferred = false;  ///< It waits for a sample.

    /// See Planner::planFor.
    Cost cost(double caution = 0) const { return {outcome.bytes, loss * (1 + caution * noise)}; }
  };

  /// With `shares`, the losses are those to expect after error feedback. Throws what a Quantizer
  /// does, or SchemeError.
  CostTable(Quantizer& quantizer, const ModelPointer& model, std::span<const Recipe> recipes,
            std::span<const Sensitivity> sensitivities, const FeedbackShares& shares, Task& task,
            Measuring measuring = {});

  bool isEstimate() const { return isEstimate_; }

  std::span<const Form> formsOf(std::size_t tensor) const { return forms_[tensor]; }

  /// One of formsOf(tensor).
  const Form& formOf(std::size_t recipe, std::size_t tensor) const {
    return forms_[tensor][cells_[recipe][tensor].form];
  }

  /// Whether the recipe asks for something else than the tensor gets.
  bool fallsBack(std::size_t recipe, std::size_t tensor) const {
    return cells_[recipe][tensor].fallsBack;
  }

  Cost costOf(std::size_t recipe) const;

 private:
  struct Cell {
    std::size_t form = 0;
    bool fallsBack = false;
  };

  /// Forms that are still to be measured under one scheme, with their tensors.
  struct Order {
    std::vector<std::size_t> tensors;
    std::vector<Form*> forms;
    std::int64_t bytes = 0;

    void add(std::size_t tensor, Form& form, std::int64_t itsBytes);
  };
  using Orders = std::map<std::string, Order>;

  /// The form of a tensor from which its deferred ones are inferred.
  struct Anchor {
    std::size_t tensor = 0;
    const Form* form = nullptr;
  };

  /// As in a Form.
  struct Errors {
    double loss = 0;
    double noise = 0;
  };

  struct Work {
    Quantizer& quantizer;
    const ModelPointer& model;
    std::span<const Sensitivity> sensitivities;
    const FeedbackShares& shares;
    Task& task;
    CostStore* store = nullptr;

    /// Of what a RowSample gives.
    Errors errorsOf(TensorResult estimate) const;
  };

  void add(const PreparedModel& model, const Recipe& recipe);
  void recall(const CostStore& store);
  Orders ordersFor(const Model& model, Range tensors, OptionalScheme Form::* scheme);
  static void settle(const Work& work, std::size_t tensor, Form& form, Errors errors);
  void measureAll(const Work& work, std::span<const Anchor> anchors);
  void measureOpen(const Work& work);
  void measure(const Work& work, Range batch);
  void estimate(const Work& work, std::int64_t sampleWeights);

  // sampled_costs.cpp
  std::vector<Anchor> anchorsFor(const Work& work, std::int64_t inferringFrom) const;
  static std::string methodOf(std::span<const Anchor> anchors);
  void deferSearches(const Work& work, std::span<const Anchor> anchors);
  void inferDeferred(const Work& work, std::span<const Anchor> anchors);

  std::vector<std::vector<Form>> forms_;  ///< By tensor.
  std::vector<std::vector<Cell>> cells_;  ///< By recipe, then by tensor.
  bool isEstimate_ = false;
};

}  // namespace quantscope
