#pragma once

#include "engine/readers/reader.h"

namespace quantscope {

bool probeSafetensors(std::string_view head);
Contents openSafetensors(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
