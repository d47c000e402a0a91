#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/analysis/quantizer.h"
#include "engine/io/output_file.h"
#include "engine/model/model.h"
#include "engine/task.h"

namespace quantscope {

/// Copies a tensor as it is stored, in bounded memory: its values to `offsets[0]`, or each plane of
/// a packed tensor to its offset. It advances `task` by the tensor's readableBytes().
void copyTensor(const Model& model, std::size_t tensor, OutputFile& file,
                std::span<const std::int64_t> offsets, Task& task);

/// As copyTensor, but a tensor that `result` says is quantized is encoded first.
void writeTensor(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                 const TensorResult& result, OutputFile& file,
                 std::span<const std::int64_t> offsets, Task& task);

}  // namespace quantscope
