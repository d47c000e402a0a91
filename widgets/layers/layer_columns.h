#pragma once

#include <QString>
#include <cstddef>
#include <optional>

#include "engine/analysis/meters/measure.h"
#include "widgets/result_store.h"

namespace quantscope {

/// What the table of tensors says in each column, as text and as a figure to sort by.
class LayerColumns {
 public:
  enum Column {
    Name,
    Shape,
    SchemeText,
    Bits,
    Size,
    Sqnr,
    MaxError,
    WeightedError,
    OutputError,
    SizeChange,
    SqnrChange,
    ErrorChange,
    ColumnCount
  };

  /// `pinned` holds A, if it has a model.
  LayerColumns(const ResultStore& store, const ResultStore& pinned);

  /// Looks at the store's new model for what it is calibrated with.
  void noteModel();

  /// Whether the column has anything to say of this model, as it is calibrated and pinned.
  bool applies(int column) const;
  QString titleOf(int column) const;
  QString explanationOf(int column) const;

  std::optional<double> valueOf(std::size_t tensor, int column) const;
  QString textOf(std::size_t tensor, int column) const;
  QString toolTipOf(std::size_t tensor) const;

 private:
  bool isPinned() const;
  std::optional<double> changeOf(std::size_t tensor, int column) const;

  const ResultStore& store_;
  const ResultStore& pinned_;
  Measure measure_ = Measure::Weight;
};

}  // namespace quantscope
