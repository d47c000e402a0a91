#include "engine/planner/cost_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/analysis/ties.h"
#include "engine/targets/target.h"

namespace quantscope {
namespace {

/// So much of a model meets all its schemes before more is read, so that a model larger than
/// memory comes from the disk only once.
constexpr std::int64_t kBatchBytes = std::int64_t{1} << 30;

bool canBeAskedFor(const PreparedModel& model, std::size_t tensor, const OptionalScheme& scheme) {
  const Target* target = targetNamed(model.preparation.target);
  return !scheme || ((!target || target->refusal(*scheme).empty()) &&
                     assignInTarget(model, tensor, scheme).scheme == scheme);
}

}  // namespace

CostTable::CostTable(Quantizer& quantizer, const ModelPointer& model,
                     std::span<const Recipe> recipes, std::span<const Sensitivity> sensitivities,
                     const FeedbackShares& shares, Task& task)
    : forms_(model->tensors().size()) {
  for (const Recipe& recipe : recipes) {
    add(*alignedFor(model, recipe), recipe);
    task.advance(0);
  }
  const std::vector<TensorInfo>& tensors = model->tensors();
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    for (const Form& form : forms_[tensor]) {
      if (form.assigned) task.expect(tensors[tensor].readableBytes());
    }
  }
  for (Range batch; batch.end < std::ssize(tensors);) {
    batch.begin = batch.end;
    for (std::int64_t bytes = 0; bytes < kBatchBytes && batch.end < std::ssize(tensors);) {
      bytes += tensors[batch.end++].readableBytes();
    }
    measure(quantizer, model, batch, sensitivities, shares, task);
  }
  // Tied tensors share a set, so a copy gets the scheme of the tensor that holds its bytes.
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    for (Form& form : forms_[tensor]) {
      if (holderUnder(*model, tensor, form.outcome.scheme)) form.outcome.bytes = 0;
    }
  }
}

void CostTable::add(const PreparedModel& model, const Recipe& recipe) {
  std::vector<Cell>& cells = cells_.emplace_back();
  for (const Assignment& assignment : assignSchemes(model, recipe)) {
    const std::size_t tensor = cells.size();
    std::vector<Form>& forms = forms_[tensor];
    const auto known = std::ranges::find(forms, assignment.scheme, &Form::assigned);
    cells.push_back(
        {static_cast<std::size_t>(known - forms.begin()), assignment.fallbackFrom.has_value()});
    if (known != forms.end()) continue;
    OptionalScheme asked = assignment.scheme;
    if (!canBeAskedFor(model, tensor, asked)) {
      const Recipe::Rule* rule = recipe.ruleFor(model.tensors()[tensor].name);
      asked = rule ? rule->scheme : recipe.defaultScheme;
    }
    forms.push_back({assignment.scheme, std::move(asked), assignment});
  }
}

void CostTable::measure(Quantizer& quantizer, const ModelPointer& model, Range batch,
                        std::span<const Sensitivity> sensitivities, const FeedbackShares& shares,
                        Task& task) {
  struct Order {
    std::vector<std::size_t> tensors;
    std::vector<Form*> forms;
    std::int64_t bytes = 0;
  };
  std::map<std::string, Order> orders;
  for (std::int64_t tensor = batch.begin; tensor < batch.end; ++tensor) {
    for (Form& form : forms_[tensor]) {
      if (!form.assigned) continue;
      Order& order = orders[toString(form.asked)];
      order.tensors.push_back(tensor);
      order.forms.push_back(&form);
      order.bytes += model->tensors()[tensor].readableBytes();
    }
  }
  for (const auto& [name, order] : orders) {
    Task part = task.part(order.bytes);
    const OptionalScheme& scheme = order.forms.front()->asked;
    const ModelPointer aligned = alignedFor(model, scheme);
    const std::vector<ResultPointer> results =
        quantizer.analyzeTensors(aligned, order.tensors, scheme, part, Accuracy::Preview);
    Task searching = task.part(0);
    const std::vector<ResultPointer> starts =
        startsOfFeedback(shares, aligned, results, quantizer, searching);
    for (std::size_t i = 0; i < results.size(); ++i) {
      order.forms[i]->outcome = results[i]->assignment;
      order.forms[i]->loss =
          lossOf(*starts[i], sensitivities) * shareOf(shares, *aligned, *results[i]).value_or(1);
      const Statistics& sums = results[i]->statistics;
      order.forms[i]->noise =
          sums.weightSquares > 0 ? std::fmin(sums.errorSquares / sums.weightSquares, 1) : 0;
    }
  }
}

Cost CostTable::costOf(std::size_t recipe) const {
  Cost sum;
  for (std::size_t tensor = 0; tensor < forms_.size(); ++tensor) {
    sum += formOf(recipe, tensor).cost();
  }
  return sum;
}

}  // namespace quantscope
