#pragma once

#include <cstdint>
#include <vector>

#include "engine/readers/quantized/checkpoint.h"

/// How each library stores a quantized weight as several tensors. Functions throw Undecodable.
namespace quantscope {

/// weight = level[code] · absmax, where a nested absmax is map[index] · nested_absmax + offset
/// (bitsandbytes' dequantize_4bit; QLoRA, arXiv:2305.14314).
/// Joins an NF4 or FP4 weight, whose `state` is the tensor that holds its JSON.
void joinBitsandbytes(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& state);

/// Joins the int8 `weight` of LLM.int8(), which decodes to code · SCB / 127 in each row.
void joinBitsandbytesInt8(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& maxima);

/// Joins the `qweight`, `qzeros`, `scales` and `g_idx` of GPTQ, or of AWQ's gemm layout, into a
/// `weight` of (code − zero point) · scale.
void joinGptqOrAwq(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& zeros);

/// Joins ModelOpt's NVFP4, which decodes to E2M1 code · weight_scale · weight_scale_2.
void joinModelOptFloat4(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& multiplier);

/// Joins a `weight_packed` of integers, NVFP4 or MXFP4.
void joinPackedWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& marked);

/// Joins FP8, FP4 or int8 codes with their multipliers, as compressed-tensors and most others store
/// them. An FP8 weight keeps its type's name. Where it has planes, its scales stay listed too, if
/// spentScalesOf knows their name.
void joinScaledWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales);

/// In the mode affine, weight = code · scale + bias for each group of a row (mlx.core.dequantize).
/// Joins MLX's `weight`, `scales` and `biases`, in the modes affine and mxfp4.
void joinMlxWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales);

/// In MXFP4, weight = E2M1 code · 2^(scale - 127), in blocks of 32 (OCP Microscaling Formats,
/// v1.0). Whether `codes` hold two E2M1 numbers in each byte, though their type may say int8.
bool holdsFloat4(Checkpoint& checkpoint, const StoredTensor& codes, const StoredTensor& scales);

/// The shape of the weights of such codes.
std::vector<std::int64_t> float4ShapeOf(const StoredTensor& codes);

/// Joins gpt-oss's `NAME_blocks` and `NAME_scales` into NAME.
void joinBlocks(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales);

/// Joins ExLlamaV3's `trellis` with its scales and the name of its codebook into a `weight`,
/// without the padding. See kernels/families/trellis.
void joinExl3(Checkpoint& checkpoint, StoredTensor& rings, StoredTensor& marked);

/// Marks the codes that no convention has claimed: integers and small floats that have a scale
/// beside them, or that are weights of a model whose config says that it is quantized.
void markStrayCodes(Checkpoint& checkpoint);

/// Throws Undecodable if the module of `codes` has a further tensor that may change what they
/// decode to.
void requireNoOtherScale(const Checkpoint& checkpoint, const StoredTensor& codes,
                         const StoredTensor& scales);

}  // namespace quantscope
