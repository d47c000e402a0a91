#pragma once

#include "engine/readers/reader.h"

namespace quantscope {

bool probeGguf(std::string_view head);

/// Any part of a split file gives the whole model.
Contents openGguf(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
