#pragma once

#include <string>

#include "engine/export/export.h"

/// What the command line and the window both say of an export.
namespace quantscope {

/// As "Loads in vLLM, transformers". It holds for this plan only, so show it beside its size.
std::string describeRuntimes(const ExportPlan& plan);

/// As "Tried in transformers 5.27.1: …" or "Not tried: …". Empty if the plan has no trial.
std::string describeTrial(const ExportPlan& plan);

/// Says that FP8 leaves the layers' inputs as they are, where a runtime will. Or else it is empty.
std::string describeWeightOnly(const ExportPlan& plan);

/// Names the files that come from the model's folder. Empty if there are none.
std::string describeCopies(const ExportPlan& plan);

}  // namespace quantscope
