#pragma once

#include <vector>

#include "engine/analysis/meters/head_errors.h"
#include "engine/analysis/results.h"
#include "engine/calibration/calibration.h"

namespace quantscope {

/// The sums over one calibrated tensor so far, by expert.
struct CalibratedSums {
  /// `knownSignals` is empty, or the `outputSignals` of an earlier measurement, which hold for any
  /// scheme.
  explicit CalibratedSums(const Calibration& ofTensor,
                          const std::vector<double>& knownSignals = {});

  /// Gives `result` its calibrated errors.
  void writeTo(TensorResult& result) const;

  const Calibration* calibration;
  std::vector<ErrorSums> weighted;
  std::vector<double> divergences;   ///< Empty without a Fisher diagonal.
  std::vector<double> outputErrors;  ///< These two are empty without samples.
  std::vector<double> outputSignals;
  std::optional<HeadErrors> head;  ///< Set it for a tensor that givesLogits.
  bool needsSignals;
  bool roundsDecoded = false;  ///< As in CompareJob.
};

}  // namespace quantscope
