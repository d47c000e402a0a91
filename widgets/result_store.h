#pragma once

#include <QObject>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"

namespace quantscope {

/// The latest that is known of each tensor under one recipe. When the recipe changes, results stay
/// and are marked stale until newer ones replace them.
class ResultStore : public QObject {
  Q_OBJECT

 public:
  struct Sizes {
    std::int64_t before = 0;
    std::int64_t after = 0;
  };

  const ModelPointer& model() const { return model_; }
  std::size_t size() const { return entries_.size(); }
  const TensorInfo& info(std::size_t tensor) const { return model_->tensors()[tensor]; }

  /// Null until the model's first plan has come.
  const Assignment* assignment(std::size_t tensor) const;
  bool isQuantized(std::size_t tensor) const;
  bool isKept(std::size_t tensor) const { return assignment(tensor) && !isQuantized(tensor); }

  /// Whether error feedback chose the codes that the tensor has under its planned scheme.
  bool isRefined(std::size_t tensor) const;
  std::int64_t refinedCount() const;

  /// Null until the tensor's first result has come.
  const ResultPointer& result(std::size_t tensor) const { return entries_[tensor].result; }

  /// Null unless the tensor is quantized and has been measured, be it under an earlier recipe.
  const Statistics* statistics(std::size_t tensor) const;
  bool isStale(std::size_t tensor) const { return entries_[tensor].generation != generation_; }
  std::size_t freshCount() const { return freshCount_; }

  /// Whether the assignments and sizes are those of the current recipe.
  bool isPlanned() const { return planned_; }
  const std::optional<Sizes>& sizes() const { return sizes_; }
  const std::optional<Totals>& totals() const { return totals_; }

  /// Whether the totals, and so all results, are those of the current recipe.
  bool isComplete() const { return complete_; }

  /// What tables and totals show: as `statistics` and `totals`, but an estimate for the current
  /// recipe goes before a stale result. An estimate is `sampled`, and has only sums.
  const TensorResult* figures(std::size_t tensor) const;
  const Totals* totalFigures() const;
  bool areFiguresStale(std::size_t tensor) const { return isStale(tensor) && !isEstimated(); }
  bool areTotalFiguresStale() const { return !complete_ && !isEstimated(); }

  /// Whether an estimate stands in for the results of the current recipe that are still to come.
  bool isEstimated() const { return estimate_ && estimate_->generation == generation_; }

  /// The latest result of each tensor.
  std::vector<ResultPointer> results() const;

  /// Null for none.
  void setModel(ModelPointer model);

  /// Takes a finished analysis at once.
  void setAll(ModelPointer model, std::span<const ResultPointer> results, Totals totals);
  void markStale();
  void setPlan(std::vector<Assignment> assignments, Sizes sizes);
  void setEstimates(std::vector<ResultPointer> results, Totals totals);
  void addResults(std::span<const ResultPointer> results);
  void setTotals(Totals totals);

 signals:
  void modelChanged();
  void planned();
  void estimated();
  void completed();

  /// Follows every change, those above included.
  void changed();

 private:
  struct Entry {
    ResultPointer result;
    std::uint64_t generation = 0;
    std::uint64_t plan = 0;  ///< The plan that the result answers.
  };

  /// Apart from the results, so that nothing that is saved, pinned or exported can hold it.
  struct Estimate {
    std::vector<ResultPointer> results;
    Totals totals;
    std::uint64_t generation = 0;
  };

  ModelPointer model_;
  std::vector<Entry> entries_;
  std::vector<Assignment> assignments_;
  std::optional<Sizes> sizes_;
  std::optional<Totals> totals_;
  std::optional<Estimate> estimate_;  ///< Until an analysis is complete.
  std::uint64_t generation_ = 1;
  std::uint64_t plan_ = 1;
  std::size_t freshCount_ = 0;
  bool anyWasRefined_ = false;  ///< Or else counting them would walk all results for nothing.
  bool planned_ = false;
  bool complete_ = false;
};

}  // namespace quantscope
