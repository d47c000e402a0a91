#pragma once

#include "engine/io/byte_source.h"
#include "kernels/schemes/layout.h"

/// The ways in which integer checkpoints pack codes and zero points into 32-bit words. A field is a
/// number of 8 bits or fewer, and unpacked it takes a byte. These rearrange as they are read.
namespace quantscope {

/// `elements` are row-major, and hold all of `matrix`.
Extent transposedElements(const Extent& elements, int elementBytes, Matrix matrix);

/// A stream has one field after another, least significant bit first, and fills its last byte.
Extent streamOfFields(Extent fields, int bits);
Extent fieldsOfStream(Extent stream, int bits);

/// AWQ stores 4-bit fields of [rows, columns] as words of [columns, rows / 8]. From its lowest
/// nibble on, a word has the rows 0, 2, 4, 6, 1, 3, 5 and 7 of its eight.
Extent awqWordsOfFields(Extent fields, Matrix matrix);
Extent fieldsOfAwqWords(const Extent& words, Matrix matrix);

}  // namespace quantscope
