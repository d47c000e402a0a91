#pragma once

#include "kernels/codec/codec.h"
#include "kernels/schemes/scheme.h"

namespace quantscope {

/// How widely the search of `scheme` looks. It needs the codec's format and width alone.
Breadth breadthOf(const Scheme& scheme, const Codec& codec, bool weighted);

}  // namespace quantscope
