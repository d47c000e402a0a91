#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"
#include "engine/inspect/outliers.h"
#include "engine/task.h"

namespace quantscope {

/// How a tensor's SQNR compares with that of its peers: the tensors of its role and scheme, or, if
/// those are few, of its scheme, or else all.
struct PeerComparison {
  std::size_t tensor = 0;
  double sqnrDb = 0;
  std::string peers;       ///< As "the 30 v layers".
  std::size_t median = 0;  ///< The peer in the middle.
  double shortfallDb = 0;  ///< How far it lies below that one.
  double spreadDb = 0;     ///< The median distance of the peers from that one.

  bool isFarWorse() const;
};

/// One for each quantized tensor that has any error, the lowest SQNR first.
std::vector<PeerComparison> compareWithPeers(const PreparedModel& model,
                                             std::span<const ResultPointer> results);

/// Why a tensor lies below its peers, as far as that can be measured.
struct Diagnosis {
  enum class Cause { None, Scales, FewerBits, OutlierColumns, HeavyTails, Unknown };

  Cause cause = Cause::None;  ///< None where it is about as good as they are.
  std::string text;           ///< How it stands, and why.
  std::int64_t weight = 0;    ///< Where to look.
};

/// Reads the tensor and its median peer, unless the model has no weights.
Diagnosis diagnose(const PreparedModel& model, std::span<const ResultPointer> results,
                   const PeerComparison& comparison, Task& task);

/// As "Columns 12, 300 and 7 are up to 9.1 times as large as the median column".
std::string describe(const OutlierColumns& outliers);

}  // namespace quantscope
