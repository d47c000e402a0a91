#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/targets/gguf/metadata.h"
#include "engine/targets/gguf/settings.h"

namespace quantscope::gguf {

/// A tensor that llama.cpp looks for.
struct Slot {
  std::vector<std::int64_t> shape;  ///< In the GGUF, outermost first.
  bool transposed = false;          ///< The source is a Conv1D, which has [in, out].
  /// Over 0 where llama.cpp rotates neighbouring rows of each head, and transformers its halves.
  std::int64_t rotaryHeads = 0;
};

/// What config.json means for the tensors.
struct Architecture {
  std::string name;
  std::map<std::string, Slot> slots;  ///< By GGUF name.
  std::int64_t vocabulary = 0;
  bool tied = false;
  std::vector<float> ropeDivisors;  ///< Of each frequency, for the tensor rope_freqs.
};

/// Also sets the hyperparameters. No more than `mostLayers` are believed. Throws FileError.
Architecture readArchitecture(const Settings& config, std::int64_t mostLayers, Folder& folder,
                              Metadata& metadata);

}  // namespace quantscope::gguf
