#pragma once

#include "engine/readers/reader.h"

namespace quantscope {

bool probeZip(std::string_view head);

/// Opens a file of any format that is a zip archive, telling which by its members.
Contents openZip(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
