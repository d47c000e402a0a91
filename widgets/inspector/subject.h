#pragma once

#include <QString>
#include <QStringList>
#include <cstddef>
#include <optional>
#include <span>

#include "widgets/result_store.h"

namespace quantscope {

/// What the inspector shows: one tensor, or all quantized tensors together. It points into the
/// store, so it holds only until that changes.
struct Subject {
  QString title;
  const Measurements* measured = nullptr;  ///< Null where nothing is quantized or measured yet.
  const Histogram* weights = nullptr;
  std::span<const ExpertErrors> experts;
  QString scheme;    ///< Empty for the whole model.
  QString codeName;  ///< In the plural, where it is not "codes".
  QString whyEmpty;
  std::size_t maxErrorTensor = 0;
  QString remark;    ///< On a scheme that is not the one asked for.
  QString feedback;  ///< On what error feedback or sampling does to the figures.
  QStringList warnings;
  bool signedCodes = false;  ///< In two's complement.
  bool stale = false;
  bool sampled = false;
};

Subject subjectOfTensor(const ResultStore& store, std::optional<std::size_t> tensor);
Subject subjectOfModel(const ResultStore& store);

}  // namespace quantscope
