#pragma once

#include "engine/readers/reader.h"

namespace quantscope {

bool probeHdf5(std::string_view head);

/// Opens our own container. The library only finds where the datasets lie; they are then read as
/// from any other file, by any thread.
Contents openHdf5(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
