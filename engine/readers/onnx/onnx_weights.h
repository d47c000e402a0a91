#pragma once

#include "engine/readers/onnx/onnx_outline.h"

namespace quantscope {

/// The model's tensors, with codes, scales and zero points joined into the weights that they stand
/// for. Codes that fit no known form stay as they are stored. Throws FileError.
Contents withJoinedWeights(OnnxOutline outline);

/// `rows` rows of bytes, each cut or filled with zeros to `length`.
Extent withRowLength(Extent bytes, std::int64_t rows, std::int64_t length);

/// A bit stream for each of `rows` rows of fields, filled to a whole byte.
Extent streamsOfRows(Extent fields, std::int64_t rows, int bits);

/// The reverse, for rows of `matrix.columns` fields and any padding.
Extent fieldsOfRows(Extent streams, Matrix matrix, int bits);

/// Turns fields in two's complement into codes with their zero in the middle, and back.
Extent withTopBitsFlipped(Extent fields, int bits);

}  // namespace quantscope
