#pragma once

#include <memory>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/model/contents.h"
#include "engine/platform/output_file.h"

/// Tensors as arrays of ordinary floats, for the targets that hold nothing else.
namespace quantscope {

/// Makes a floating or quantized tensor an array of `type`: F32, F16 or BF16.
void convertTo(DataType type, StoredTensor& tensor);

/// Makes a quantized checkpoint's tensors what they were before, as arrays of `type`, and leaves
/// out the scales that then mean nothing. False if there were none.
bool decodeQuantized(DataType type, Contents& contents);

/// Streams what a quantized tensor decodes to, rounded to the tensor's own type and in the order of
/// its sourceShape(). It advances `task` by the tensor's readableBytes().
void streamDecoded(Quantizer& quantizer, const ModelPointer& model, const TensorResult& result,
                   Task& task, const ByteSink& sink);

/// The planes of a quantized tensor, whole. It advances `task` by the tensor's readableBytes().
std::vector<Extent> planesInMemory(Quantizer& quantizer, const ModelPointer& model,
                                   const TensorResult& result, Task& task);

/// Streams `bytes` in pieces. It notices a stop, but counts no progress.
void streamBytes(const Extent& bytes, Task& task, const ByteSink& sink);

}  // namespace quantscope
