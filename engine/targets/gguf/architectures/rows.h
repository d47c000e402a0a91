#pragma once

#include <string_view>
#include <vector>

#include "engine/targets/gguf/blueprint.h"
#include "engine/targets/gguf/rope.h"

/// To add an architecture, give it a row here, and a case in `./run interop gguf_architectures`.
namespace quantscope::gguf {

struct ArchitectureRow {
  std::string_view modelType;
  std::string_view name;  ///< The general.architecture.
  /// Declares the hyperparameters and tensors, and refuses what llama.cpp would compute otherwise.
  void (*describe)(Blueprint&) = nullptr;
  const char* defaults = "{}";  ///< What transformers takes for the keys that a config leaves out.
  bool mayLookBothWays = false;
};

std::vector<ArchitectureRow> bertRows();
std::vector<ArchitectureRow> deepseekRows();
std::vector<ArchitectureRow> gemmaRows();
std::vector<ArchitectureRow> gptRows();
std::vector<ArchitectureRow> llamaRows();
std::vector<ArchitectureRow> qwenRows();

}  // namespace quantscope::gguf
