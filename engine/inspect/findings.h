#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"
#include "engine/inspect/outliers.h"
#include "engine/task.h"

namespace quantscope {

/// Another scheme for a finding's tensor, and what that was measured to do.
struct Remedy {
  Scheme scheme;
  std::vector<std::size_t> tensors;  ///< With those that must share its scheme.
  std::int64_t bytes = 0;            ///< What it adds.
  double gain = 0;                   ///< The loss that it takes off.
  std::string text;                  ///< All that as a sentence.
};

/// Something in an analysis that deserves a look. Its texts are plain and name no tensor.
struct Finding {
  /// In the order of their rank.
  enum class Kind {
    NonFinite,
    SaturatedScales,
    ErasedScales,
    LargestShare,  ///< Of the predicted divergence.
    WorstLayer,
    WorstCalibrated,
    WorseThanPeers,
    Fallback,
    OutlierColumns
  };

  Kind kind = Kind::WorstLayer;
  std::size_t tensor = 0;
  std::optional<std::int64_t> weight;  ///< The place within the tensor, where that is known.
  std::string title;                   ///< A few words, as "3 outlier columns".
  std::string explanation;             ///< Whole sentences: the cause.
  std::vector<std::size_t> alike;      ///< Further tensors that it stands for, to keep lists short.
  std::optional<Remedy> remedy;        ///< See engine/planner/remedies.h.

  /// Whether values are lost or unusable, rather than only less exact.
  bool isSevere() const { return kind <= Kind::ErasedScales; }
};

/// What one model's weights have shown so far, so that another recipe need not read them again.
using OutlierMemory = std::map<std::size_t, OutlierColumns>;

/// A short list, the most severe first, and empty for a healthy model. It reads weights on the
/// CPU, those of a large model only in part, and makes do without them in a saved analysis.
std::vector<Finding> findingsOf(const PreparedModel& model, std::span<const ResultPointer> results,
                                Task& task, OutlierMemory* memory = nullptr);

}  // namespace quantscope
