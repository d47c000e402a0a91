#pragma once

#include "engine/export/file_plan.h"

namespace quantscope {

/// The FilePlanners of our own container in its two forms.
FilePlan planSafetensorsContainer(const Catalogue& model, std::vector<TensorInfo> tensors,
                                  const std::filesystem::path& file, Task& task);
FilePlan planHdf5Container(const Catalogue& model, std::vector<TensorInfo> tensors,
                           const std::filesystem::path& file, Task& task);

}  // namespace quantscope
