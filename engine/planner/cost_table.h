#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/planner/knapsack.h"
#include "engine/planner/sensitivity.h"
#include "engine/refine/expected_gain.h"

namespace quantscope {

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

    /// See Planner::planFor.
    Cost cost(double caution = 0) const { return {outcome.bytes, loss * (1 + caution * noise)}; }
  };

  /// With `shares`, the losses are those to expect after error feedback. Throws what a Quantizer
  /// does, or SchemeError.
  CostTable(Quantizer& quantizer, const ModelPointer& model, std::span<const Recipe> recipes,
            std::span<const Sensitivity> sensitivities, const FeedbackShares& shares, Task& task);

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

  void add(const PreparedModel& model, const Recipe& recipe);
  void measure(Quantizer& quantizer, const ModelPointer& model, Range batch,
               std::span<const Sensitivity> sensitivities, const FeedbackShares& shares,
               Task& task);

  std::vector<std::vector<Form>> forms_;  ///< By tensor.
  std::vector<std::vector<Cell>> cells_;  ///< By recipe, then by tensor.
};

}  // namespace quantscope
