#pragma once

#include "engine/targets/target.h"

/// The rows of the target table.
namespace quantscope {

Target safetensorsTarget();
Target hdf5Target();
Target ggufTarget();
Target bitsandbytesTarget();
Target compressedTensorsTarget();
Target gptqTarget();
Target awqTarget();
Target mlxTarget();
Target exl3Target();
Target onnxTarget();
Target uniqTarget();
Target xgboostTarget();
Target simulatedTarget();

}  // namespace quantscope
