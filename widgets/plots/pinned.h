#pragma once

#include "widgets/result_store.h"

namespace quantscope {

/// Whether `pinned`, which may be null, holds results to compare those of `store` with.
inline bool isPinned(const ResultStore& store, const ResultStore* pinned) {
  return pinned && pinned->model() && pinned->model() == store.model();
}

/// Null unless the pinned setting quantizes the tensor.
inline ResultPointer pinnedResult(const ResultStore& store, const ResultStore* pinned,
                                  std::size_t tensor) {
  return isPinned(store, pinned) && pinned->statistics(tensor) ? pinned->result(tensor) : nullptr;
}

}  // namespace quantscope
