#pragma once

#include "engine/readers/quantized/checkpoint.h"

/// MXFP4 outside compressed-tensors. These throw Misfit.
namespace quantscope {

/// Whether `codes` hold two E2M1 numbers in each byte, though their type may say int8.
bool holdsFloat4(Checkpoint& checkpoint, const StoredTensor& codes, const StoredTensor& scales);

/// The shape of the weights of such codes.
std::vector<std::int64_t> float4ShapeOf(const StoredTensor& codes);

/// Joins gpt-oss's `NAME_blocks` and `NAME_scales` into NAME.
void joinBlocks(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales);

}  // namespace quantscope
