#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/quantizer.h"
#include "engine/platform/output_file.h"
#include "engine/task.h"

namespace quantscope {

// These work in bounded memory, and advance `task` by the tensor's readableBytes().

void copyValues(const Model& model, std::size_t tensor, OutputFile& file, std::int64_t offset,
                Task& task);

/// Writes each plane of a result that has packed bytes to its offset, or else the tensor's values.
void writeTensor(Quantizer& quantizer, const ModelPointer& model, const TensorResult& result,
                 OutputFile& file, std::span<const std::int64_t> offsets, Task& task);

}  // namespace quantscope
