#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/targets/gguf/cut.h"
#include "engine/targets/gguf/metadata.h"
#include "engine/targets/gguf/settings.h"

namespace quantscope::gguf {

/// A tensor that llama.cpp looks for, or that its `cuts` are taken from.
struct Slot {
  std::vector<std::int64_t> shape;  ///< Outermost first, and with the inputs last.
  bool transposed = false;          ///< The source has [in, out], as a Conv1D does.
  /// Over 0 where llama.cpp rotates neighbouring rows of each head, and transformers its halves.
  std::int64_t rotaryHeads = 0;
  bool stacksExperts = false;  ///< The source may have a matrix for each.
  std::optional<Turn> inputOrder;
  std::vector<Cut> cuts;
};

/// The GGUF's name for a matrix that holds each head's rows of attn_k_b above those of attn_v_b.
/// Those two have the slots.
constexpr std::string_view kLatentKeysAndValues = "attn_kv_b.weight";

/// What config.json means for the tensors.
struct Architecture {
  /// Whether llama.cpp's graph takes a head that is not the embedding.
  enum class Head { Optional, Required, Never };

  std::string name;
  std::map<std::string, Slot> slots;  ///< By GGUF name.
  /// The ends of modules' paths, with their GGUF names, where the ModelSpec has none or another.
  std::vector<std::pair<std::string_view, std::string_view>> names;
  std::string leftOut;  ///< Patterns for the modules that llama.cpp does not run.
  std::map<std::string, std::vector<float>> ropeTensors;  ///< Divisors of each frequency, by name.
  std::int64_t vocabulary = 0;
  bool tied = false;
  Head head = Head::Optional;
  bool takesFusedExperts = false;  ///< Whether ffn_gate_up_exps may stand for the two stacks.
  bool multimodal = false;
  bool pools = false;  ///< Whether the folder is of an embedding model.
};

/// Whether a folder of this model_type may be converted.
bool isConvertible(std::string_view modelType);

/// Also sets the hyperparameters. No more than `mostLayers` are believed. Throws FileError.
Architecture readArchitecture(const Settings& config, std::int64_t mostLayers, Folder& folder,
                              Metadata& metadata);

}  // namespace quantscope::gguf
