#pragma once

#include <filesystem>

#include "app/cli/options.h"
#include "engine/session/calibrate_request.h"

namespace quantscope::cli {

/// The request's model with the calibration at its destination, which is made first. Where the
/// request has no input, one that is there already serves.
ModelPointer withOwnCalibration(const CalibrateRequest& request, Runner& runner,
                                Quantizer& quantizer);

}  // namespace quantscope::cli
