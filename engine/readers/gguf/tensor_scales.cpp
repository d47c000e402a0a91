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
  TensorInfo& info = weights.info;
  std::vector<std::int64_t> tile = info.shape;
  if (scales.info.elements() != 1) {
    if (tile.size() != 3 || scales.info.elements() != tile[0]) return;
    tile[0] = 1;
  } else if (info.typeName == "NVFP4" && info.packed) {
    const std::map<std::string_view, Extent> planes{{"blocks", weights.planes.front()},
                                                    {"tensor_scale", reciprocalOf(scales.values)}};
    const std::int64_t storedBytes = info.storedBytes;
    if (auto scaled = packedAs("nvfp4_gguf:scaled", info, planes)) weights = *scaled;
    info.storedBytes = storedBytes;
    return;
  }
  weights.values = scaledValues({info.shape, tile, floatsOf(weights), scales.values});
  weights.planes.clear();
  info.type = DataType::F32;
  info.packed.reset();
  info.dequantized = true;
}

}  // namespace

void applyTensorScales(Contents& contents) {
  constexpr std::string_view kScale = "scale";
  // The scales of its experts are learned, and its other formats keep them apart too.
  const auto architecture = contents.metadata.find("general.architecture");
  const bool isGemma4 = architecture != contents.metadata.end() && architecture->second == "gemma4";
  std::map<std::string, const StoredTensor*> scalesByWeights;
  for (const StoredTensor& tensor : contents.tensors) {
    const std::string& name = tensor.info.name;
    if (tensor.info.typeName != "float32" || !name.ends_with(kScale)) continue;
    scalesByWeights[name.substr(0, name.size() - kScale.size()) + "weight"] = &tensor;
  }
  for (StoredTensor& tensor : contents.tensors) {
    const TensorInfo& info = tensor.info;
    if (!isFloating(info.type) || info.shape.size() < 2 || info.elements() == 0) continue;
    if (isGemma4 && info.shape.size() == 3 && info.typeName != "NVFP4") continue;
    const auto scales = scalesByWeights.find(info.name);
    if (scales != scalesByWeights.end()) applyTensorScale(tensor, *scales->second);
  }
}

bool isScaledByAnother(const TensorInfo& tensor) {
  return tensor.dequantized || (tensor.packed && tensor.packed->scheme.has(Flag::Scaled));
}

}  // namespace quantscope
