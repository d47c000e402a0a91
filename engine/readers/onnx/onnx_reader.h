#pragma once

#include "engine/readers/reader.h"

namespace quantscope {

bool probeOnnx(std::string_view head);

/// Lists the initializers and Constant nodes of the graph, its subgraphs and the functions.
Contents openOnnx(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
