#pragma once

#include <QString>
#include <QStringList>
#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "widgets/result_store.h"

namespace quantscope {

struct Percentile {
  double fraction;
  const char* label;
};

/// The percentiles of |w − ŵ| that are listed and marked.
inline constexpr std::array<Percentile, 3> kPercentiles{
    {{0.5, "p50"}, {0.99, "p99"}, {0.999, "p99.9"}}};

/// What the inspector shows: one tensor, or all quantized tensors together. It points into the
/// store, so it holds only until that changes.
struct Subject {
  QString title;
  const Statistics* statistics = nullptr;  ///< Null where nothing is quantized or measured yet.
  const Histogram* weights = nullptr;
  std::optional<ErrorSums> weighted;
  std::optional<ErrorSums> output;
  std::span<const ExpertErrors> experts;
  QString scheme;  ///< Empty for the whole model.
  QString whyEmpty;
  std::size_t maxErrorTensor = 0;
  QString remark;  ///< On a scheme that is not the one asked for.
  QStringList warnings;
  bool stale = false;
};

Subject subjectOfTensor(const ResultStore& store, std::optional<std::size_t> tensor);
Subject subjectOfModel(const ResultStore& store);

}  // namespace quantscope
