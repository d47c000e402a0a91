#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "engine/model/model.h"

namespace quantscope {

/// What the rest of a layer tells of its kernel's axes.
struct KerasKernelHints {
  std::string_view equation;  ///< Of an EinsumDense.
  std::size_t biasRank = 0;   ///< Zero without a bias.
};

/// How a labelled weight becomes that of the same layer in PyTorch. Nothing unless it is a kernel
/// whose inputs can be told.
std::optional<Turn> turnOfKerasWeight(const TensorInfo& weight, const KerasKernelHints& hints = {});

/// For a projection within Keras' attention layers, by its name: how many of the leading axes of
/// its kernel are inputs. Zero for any other name.
std::size_t attentionInputAxes(std::string_view layer);

}  // namespace quantscope
