#pragma once

#include <string>
#include <string_view>

#include "engine/targets/gguf/blueprint.h"

/// Rotary position embeddings. These throw FileError.
namespace quantscope::gguf {

/// What a config says of them, in the keys of transformers 5 or in the older ones.
struct Rope {
  Settings scaling;
  std::string type;
  double base = 0;
  double part = 1;  ///< Of a head that is rotated.
};

/// `layerType` is for a config that has a rope for each type of layer.
Rope ropeOf(const Settings& config, double usualBase = 10000, const char* layerType = nullptr);

/// What the architecture's graph in llama.cpp can do.
struct RopeSupport {
  std::string_view types = "linear yarn";  ///< Of scaling, with spaces between them.
  bool partOfHead = false;
  /// Whether to go on, with a notice, where YaRN's ramp is not to be rounded to whole frequencies.
  bool toleratesRounding = false;
};

void declareRope(Blueprint& model, const Rope& rope, RopeSupport support = {});

}  // namespace quantscope::gguf
