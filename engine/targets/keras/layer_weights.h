#pragma once

#include <string>
#include <vector>

#include "engine/model/model.h"
#include "engine/readers/keras/keras_layer.h"

namespace quantscope {

struct LayerWeights {
  KerasLayer layer;
  std::vector<std::size_t> tensors;  ///< In the order of weightsOf(layer).
};

/// The layers that have weights, in the model's order. What belongs to no layer, as the optimizer's
/// state, is left out. Throws FileError unless `layers` account for all the layers' tensors.
std::vector<LayerWeights> matchLayerWeights(const Model& model,
                                            const std::vector<KerasLayer>& layers);

/// A legacy config does not record what each layer was built for, from which a reader of `.uniq`
/// takes the shapes. This adds that, and leaves a config that has it untouched.
std::string withBuildShapes(const std::string& config, const Model& model,
                            const std::vector<LayerWeights>& layers);

}  // namespace quantscope
