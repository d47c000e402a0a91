#pragma once

#include "engine/model/contents.h"

namespace quantscope {

/// Gives a Turn to the tensors that the ModelSpec of `contents`, or else their names, show to be
/// stored inputs first. What a reader knows from its own format stands.
void markInputAxes(Contents& contents);

}  // namespace quantscope
