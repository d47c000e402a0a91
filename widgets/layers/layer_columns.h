#pragma once

#include <QString>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/analysis/metrics.h"
#include "widgets/result_store.h"

namespace quantscope {

/// One tensor in one column.
struct LayerCell {
  const ResultStore& store;
  const ResultStore& pinned;  ///< Holds setting A, if it has a model.
  std::size_t tensor;
  const Metric* metric;  ///< The column's.

  const TensorInfo& info() const { return store.info(tensor); }
  const Assignment* assignment() const { return store.assignment(tensor); }
};

/// A column of the table of tensors.
struct LayerColumn {
  /// What its cells wait for. The plan gives schemes and sizes long before the errors come.
  enum class Source { Model, Plan, Results };

  std::string key;
  QString title;
  QString help;
  Source source = Source::Results;
  QString (*textOf)(const LayerCell&) = nullptr;
  std::optional<double> (*valueOf)(const LayerCell&) = nullptr;  ///< To sort by; else the text is.
  QString widest;  ///< As wide as any cell. If it is empty, the cells are measured.
  Qt::Alignment alignment = Qt::AlignRight;
  const Metric* metric = nullptr;
  bool isChange = false;  ///< It shows the difference to setting A.

  /// Whether it has anything to say of the model, as that is calibrated and pinned.
  bool appliesTo(const ResultStore& store, const ResultStore& pinned) const;
};

const std::vector<LayerColumn>& layerColumns();

/// The index of the column that has `key`. A metric's columns have its key, and that with "Δ".
int columnOf(std::string_view key);

/// The headline metrics that the store's model has, and that there is room for.
std::vector<const Metric*> headlinesOf(const ResultStore& store);

QString toolTipOf(const LayerCell& cell);

}  // namespace quantscope
