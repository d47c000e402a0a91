#pragma once

#include <cstdint>
#include <vector>

#include "engine/model/contents.h"
#include "engine/model/turn.h"
#include "engine/task.h"

/// Reading and reordering a tensor's values, for the targets and for comparisons. Reordering
/// changes no planes, and reads nothing until the values are read.
namespace quantscope {

/// Some weights of a floating-point tensor.
std::vector<float> floatsOf(const StoredTensor& tensor, Range weights);

/// These notice a stop, but count no progress.
bool haveSameBytes(const Extent& one, const Extent& other, Task& task);
bool haveSameValues(const StoredTensor& one, const StoredTensor& other, Task& task);

/// Within each head, transformers rotates the first half of the rows against the second, and
/// llama.cpp each row against its neighbour.
enum class RotaryOrder { Halves, Neighbours };

/// Brings the rows from the other order into `order`. Twice `heads` divides their number.
void reorderRotaryRows(StoredTensor& tensor, std::int64_t heads, RotaryOrder order);

}  // namespace quantscope
