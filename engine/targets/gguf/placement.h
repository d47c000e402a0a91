#pragma once

#include <vector>

#include "engine/targets/gguf/architecture.h"
#include "engine/targets/gguf/arrangement.h"

namespace quantscope::gguf {

/// Gives a checkpoint's tensors the names, types and order that llama.cpp reads, leaves out those
/// that it does not run, and adds those of the rope. Throws FileError or Cancelled.
std::vector<Outline::Record> placeTensors(Contents& contents, Architecture architecture,
                                          const Settings& config, Folder& folder, Task& task);

}  // namespace quantscope::gguf
