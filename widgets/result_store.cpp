#include "widgets/result_store.h"

#include <utility>

namespace quantscope {

const Assignment* ResultStore::assignment(std::size_t tensor) const {
  // A result overrules its plan: only reading the weights finds NaN and Inf.
  const Entry& entry = entries_[tensor];
  if (entry.plan == plan_) return &entry.result->assignment;
  return assignments_.empty() ? nullptr : &assignments_[tensor];
}

bool ResultStore::isQuantized(std::size_t tensor) const {
  const Assignment* planned = assignment(tensor);
  return planned && planned->scheme;
}

bool ResultStore::isRefined(std::size_t tensor) const {
  const ResultPointer& latest = result(tensor);
  const Assignment* planned = assignment(tensor);
  return latest && latest->plain && planned && planned->scheme == latest->assignment.scheme;
}

std::int64_t ResultStore::refinedCount() const {
  if (!anyWasRefined_) return 0;
  std::int64_t count = 0;
  for (std::size_t tensor = 0; tensor < size(); ++tensor) count += isRefined(tensor) ? 1 : 0;
  return count;
}

const Statistics* ResultStore::statistics(std::size_t tensor) const {
  const ResultPointer& latest = result(tensor);
  return latest && latest->assignment.scheme && isQuantized(tensor) ? &latest->statistics : nullptr;
}

const TensorResult* ResultStore::figures(std::size_t tensor) const {
  const bool isEstimateNewer = estimate_ && estimate_->generation > entries_[tensor].generation;
  const ResultPointer& latest = isEstimateNewer ? estimate_->results[tensor] : result(tensor);
  return latest && latest->assignment.scheme && isQuantized(tensor) ? latest.get() : nullptr;
}

const Totals* ResultStore::totalFigures() const {
  if (estimate_) return &estimate_->totals;
  return totals_ ? &*totals_ : nullptr;
}

std::vector<ResultPointer> ResultStore::results() const {
  std::vector<ResultPointer> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.result);
  return all;
}

void ResultStore::setModel(ModelPointer model) {
  model_ = std::move(model);
  entries_.assign(model_ ? model_->tensors().size() : 0, {});
  assignments_.clear();
  sizes_.reset();
  totals_.reset();
  estimate_.reset();
  anyWasRefined_ = false;
  freshCount_ = 0;
  planned_ = false;
  complete_ = false;
  emit modelChanged();
  emit changed();
}

void ResultStore::setAll(ModelPointer model, std::span<const ResultPointer> results,
                         Totals totals) {
  setModel(std::move(model));
  std::vector<Assignment> assignments;
  assignments.reserve(results.size());
  for (const ResultPointer& one : results) assignments.push_back(one->assignment);
  setPlan(std::move(assignments), {totals.originalBytes, totals.bytes});
  addResults(results);
  setTotals(std::move(totals));
}

void ResultStore::markStale() {
  ++generation_;
  freshCount_ = 0;
  planned_ = false;
  complete_ = false;
  emit changed();
}

void ResultStore::setPlan(std::vector<Assignment> assignments, Sizes sizes) {
  ++plan_;
  planned_ = true;
  assignments_ = std::move(assignments);
  sizes_ = sizes;
  emit planned();
  emit changed();
}

void ResultStore::setEstimates(std::vector<ResultPointer> results, Totals totals) {
  estimate_ = {std::move(results), std::move(totals), generation_};
  emit estimated();
  emit changed();
}

void ResultStore::addResults(std::span<const ResultPointer> results) {
  for (const ResultPointer& arrived : results) {
    if (isStale(arrived->tensor)) ++freshCount_;
    if (arrived->plain) anyWasRefined_ = true;
    entries_[arrived->tensor] = {arrived, generation_, plan_};
  }
  emit changed();
}

void ResultStore::setTotals(Totals totals) {
  sizes_ = Sizes{totals.originalBytes, totals.bytes};
  totals_ = std::move(totals);
  estimate_.reset();
  complete_ = true;
  emit completed();
  emit changed();
}

}  // namespace quantscope
