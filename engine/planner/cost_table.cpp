#include "engine/planner/cost_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/analysis/row_sample.h"
#include "engine/analysis/ties.h"
#include "engine/planner/cost_store.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/recipe/rule_index.h"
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

double noiseOf(const Statistics& sums) {
  return sums.weightSquares > 0 ? std::fmin(sums.errorSquares / sums.weightSquares, 1) : 0;
}

}  // namespace

void CostTable::Order::add(std::size_t tensor, Form& form, std::int64_t itsBytes) {
  tensors.push_back(tensor);
  forms.push_back(&form);
  bytes += itsBytes;
}

CostTable::Errors CostTable::Work::errorsOf(TensorResult estimate) const {
  if (const OptionalScheme& scheme = estimate.assignment.scheme) estimate.fit = Fit{*scheme};
  return {lossOf(estimate, sensitivities) * shareOf(shares, *model, estimate).value_or(1),
          noiseOf(estimate.statistics)};
}

CostTable::CostTable(Quantizer& quantizer, const ModelPointer& model,
                     std::span<const Recipe> recipes, std::span<const Sensitivity> sensitivities,
                     const FeedbackShares& shares, Task& task, Measuring measuring)
    : forms_(model->tensors().size()) {
  for (const Recipe& recipe : recipes) {
    add(*alignedFor(model, recipe), recipe);
    task.advance(0);
  }
  Work work{quantizer, model, sensitivities, shares, task};
  const std::vector<Anchor> anchors = anchorsFor(work, measuring.inferringFrom);
  std::optional<CostStore> store;
  if (measuring.isCached) {
    work.store = &store.emplace(model, sensitivities, shares, methodOf(anchors));
    recall(*store);
  }
  if (measuring.sampleWeights > 0) {
    estimate(work, measuring.sampleWeights);
  } else {
    measureAll(work, anchors);
  }
  // Tied tensors share a set, so a copy gets the scheme of the tensor that holds its bytes.
  for (std::size_t tensor = 0; tensor < forms_.size(); ++tensor) {
    for (Form& form : forms_[tensor]) {
      if (holderUnder(*model, tensor, form.outcome.scheme)) form.outcome.bytes = 0;
    }
  }
}

void CostTable::add(const PreparedModel& model, const Recipe& recipe) {
  const RuleIndex rules(recipe);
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
      const Recipe::Rule* rule = rules.ruleFor(model.tensors()[tensor].name);
      asked = rule ? rule->scheme : recipe.defaultScheme;
    }
    forms.push_back({assignment.scheme, std::move(asked), assignment});
    forms.back().isKnown = !assignment.scheme;
  }
}

void CostTable::recall(const CostStore& store) {
  for (std::size_t tensor = 0; tensor < forms_.size(); ++tensor) {
    for (Form& form : forms_[tensor]) {
      const CostStore::Entry* known = form.isKnown ? nullptr : store.find(tensor, form.asked);
      if (known)
        form = {form.assigned, form.asked, known->outcome, known->loss, known->noise, true};
    }
  }
}

CostTable::Orders CostTable::ordersFor(const Model& model, Range tensors,
                                       OptionalScheme Form::* scheme) {
  Orders orders;
  for (std::int64_t tensor = tensors.begin; tensor < tensors.end; ++tensor) {
    for (Form& form : forms_[tensor]) {
      if (form.isKnown || form.isDeferred) continue;
      orders[toString(form.*scheme)].add(tensor, form, model.tensors()[tensor].readableBytes());
    }
  }
  return orders;
}

void CostTable::settle(const Work& work, std::size_t tensor, Form& form, Errors errors) {
  form.loss = errors.loss;
  form.noise = errors.noise;
  form.isKnown = true;
  if (work.store) work.store->add(tensor, form.asked, {form.outcome, form.loss, form.noise});
}

void CostTable::measureAll(const Work& work, std::span<const Anchor> anchors) {
  deferSearches(work, anchors);
  try {
    measureOpen(work);
    if (!anchors.empty()) {
      inferDeferred(work, anchors);
      measureOpen(work);  // What the sample could not tell.
    }
  } catch (const Cancelled&) {
    if (work.store) work.store->save();
    throw;
  }
  if (work.store) work.store->save();
}

void CostTable::measureOpen(const Work& work) {
  const std::vector<TensorInfo>& tensors = work.model->tensors();
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    for (const Form& form : forms_[tensor]) {
      if (!form.isKnown && !form.isDeferred) work.task.expect(tensors[tensor].readableBytes());
    }
  }
  for (Range batch; batch.end < std::ssize(tensors);) {
    batch.begin = batch.end;
    for (std::int64_t bytes = 0; bytes < kBatchBytes && batch.end < std::ssize(tensors);) {
      bytes += tensors[batch.end++].readableBytes();
    }
    measure(work, batch);
  }
}

void CostTable::measure(const Work& work, Range batch) {
  const auto& [quantizer, model, sensitivities, shares, task, store] = work;
  for (const auto& [name, order] : ordersFor(*model, batch, &Form::asked)) {
    Task part = task.part(order.bytes);
    const OptionalScheme& scheme = order.forms.front()->asked;
    const ModelPointer aligned = alignedFor(model, scheme);
    const std::vector<ResultPointer> results =
        quantizer.analyzeTensors(aligned, order.tensors, scheme, part, Accuracy::Preview);
    Task searching = task.part(0);
    const std::vector<ResultPointer> starts =
        startsOfFeedback(shares, aligned, results, quantizer, searching);
    for (std::size_t i = 0; i < results.size(); ++i) {
      Form& form = *order.forms[i];
      form.outcome = results[i]->assignment;
      const double share = shareOf(shares, *aligned, *results[i]).value_or(1);
      settle(work, order.tensors[i], form,
             {lossOf(*starts[i], sensitivities) * share, noiseOf(results[i]->statistics)});
    }
  }
}

/// The sizes are those that the headers tell.
void CostTable::estimate(const Work& work, std::int64_t sampleWeights) {
  const auto& [quantizer, model, sensitivities, shares, task, store] = work;
  std::vector<std::size_t> unknown;
  for (std::size_t tensor = 0; tensor < forms_.size(); ++tensor) {
    if (!std::ranges::all_of(forms_[tensor], &Form::isKnown)) unknown.push_back(tensor);
  }
  isEstimate_ = !unknown.empty();
  if (!isEstimate_) return;
  RowSample sample(*model, unknown, {sampleWeights},
                   {DeviceChoice::Cpu, quantizer.options().threads});
  for (const auto& [name, order] : ordersFor(*model, {0, std::ssize(forms_)}, &Form::assigned)) {
    Recipe plain{order.forms.front()->assigned};
    if (!shares.empty()) plain = withSearch(std::move(plain));
    Task uncounted = task.part(0);
    const std::vector<TensorResult> results =
        sample.estimate(order.tensors, *plain.defaultScheme, uncounted);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto [loss, noise] = work.errorsOf(results[i]);
      order.forms[i]->loss = loss;
      order.forms[i]->noise = noise;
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
