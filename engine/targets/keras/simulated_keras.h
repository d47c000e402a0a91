#pragma once

#include <memory>

#include "engine/targets/target.h"

namespace quantscope {

/// For a copy of a `.keras` or HDF5 file in which only the weights differ. Throws FileError.
Arranged arrangeSimulatedKeras(const std::shared_ptr<const Model>& source);

}  // namespace quantscope
