#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "app/cli/options.h"
#include "engine/session/calibrate_request.h"

namespace quantscope::cli {

/// Says what it does, followed by `advice`. Where the request has no input, a calibration that is
/// at its destination already serves.
void makeOwnCalibration(const CalibrateRequest& request, Runner& runner, Quantizer& quantizer,
                        std::string_view advice = {});

/// Prepares the model again, and reports the notices that it did not have before.
Prepared withCalibration(const ModelPointer& model, const std::filesystem::path& calibration,
                         const std::optional<RecipeSource>& source = {});

}  // namespace quantscope::cli
