#include "engine/readers/gguf/tensor_scales.h"

#include <map>
#include <utility>

#include "engine/io/memory_source.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/readers/quantized/scaled_values.h"

namespace quantscope {
namespace {

/// Our schemes divide by a tensor's scale.
Extent reciprocalOf(const Extent& scale) {
  return computed<float>(1, [scale](std::int64_t /*first*/, std::span<float> out) {
    out[0] = 1 / elementsOf<float>(scale, 0, 1)[0];
  });
}

void applyTensorScale(StoredTensor& weights, const StoredTensor& scales) {
  const std::vector<std::int64_t>& shape = weights.info.shape;
  if (scales.info.elements() == 1) {
    const std::map<std::string_view, Extent> planes{{"blocks", weights.planes.front()},
                                                    {"tensor_scale", reciprocalOf(scales.values)}};
    const std::int64_t storedBytes = weights.info.storedBytes;
    if (auto scaled = packedAs("nvfp4_gguf:scaled", weights.info, planes)) weights = *scaled;
    weights.info.storedBytes = storedBytes;
  } else if (shape.size() == 3 && scales.info.elements() == shape[0]) {
    weights.values = scaledValues({shape, {1, shape[1], shape[2]}, weights.values, scales.values});
    weights.planes.clear();
    weights.info.packed.reset();
    weights.info.dequantized = true;
  }
}

}  // namespace

void applyTensorScales(Contents& contents) {
  constexpr std::string_view kScale = "scale";
  std::map<std::string, const StoredTensor*> scalesByWeights;
  for (const StoredTensor& tensor : contents.tensors) {
    const std::string& name = tensor.info.name;
    if (tensor.info.typeName != "float32" || !name.ends_with(kScale)) continue;
    scalesByWeights[name.substr(0, name.size() - kScale.size()) + "weight"] = &tensor;
  }
  for (StoredTensor& tensor : contents.tensors) {
    if (tensor.info.typeName != "NVFP4" || !tensor.info.packed) continue;
    const auto scales = scalesByWeights.find(tensor.info.name);
    if (scales != scalesByWeights.end()) applyTensorScale(tensor, *scales->second);
  }
}

bool isScaledByAnother(const TensorInfo& tensor) {
  return tensor.typeName == "NVFP4" &&
         (tensor.dequantized || (tensor.packed && tensor.packed->scheme.has(Flag::Scaled)));
}

}  // namespace quantscope
