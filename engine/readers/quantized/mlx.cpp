#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "engine/readers/quantized/conventions.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/readers/quantized/scaled_values.h"
#include "engine/text.h"

namespace quantscope {
namespace {

struct MlxSettings {
  std::int64_t bits = 0;
  std::int64_t groupSize = 0;
  std::string mode;
};

/// A member that is named after a module stands in for the model's settings.
MlxSettings mlxSettingsOf(Checkpoint& checkpoint, const std::string& module) {
  if (checkpoint.method() != "mlx")
    throw Undecodable("only config.json tells the width of MLX's codes");
  const nlohmann::json* settings = &checkpoint.settings();
  if (settings->contains(module) && settings->at(module).is_object())
    settings = &settings->at(module);
  try {
    return {settings->value("bits", 0), settings->value("group_size", 0),
            settings->value("mode", "affine")};
  } catch (const nlohmann::json::type_error&) {
    throw Undecodable("MLX's settings in config.json are damaged");
  }
}

}  // namespace

void joinMlxWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales) {
  if (codes.info.type != DataType::U32 || codes.info.shape.size() < 2) return;
  const std::string module = codes.info.name.substr(0, codes.info.name.rfind('.'));
  const auto [bits, groupSize, mode] = mlxSettingsOf(checkpoint, module);
  if (mode != "affine" && mode != "mxfp4") {
    throw Undecodable(fmt::format("MLX's mode {} is not supported", inQuotes(mode)));
  }
  TensorInfo info{.name = codes.info.name, .shape = codes.info.shape};
  const std::int64_t rowBits = 32 * info.shape.back();
  if (bits < 1 || bits > 8 || groupSize < 1 || rowBits % (bits * groupSize) != 0) refuse(codes);
  info.shape.back() = rowBits / bits / groupSize;
  if (scales.info.shape != info.shape) refuse(scales);
  info.shape.back() *= groupSize;

  std::map<std::string_view, Extent> planes{{"codes", codes.values}, {"scales", scales.values}};
  StoredTensor* biases = nullptr;
  std::optional<StoredTensor> packed;
  if (mode == "affine") {
    biases = &checkpoint.require(module + ".biases");
    requireArray(*biases, scales.info.type, scales.info.elements());
    if (scaleOptionOf(scales.info.type).empty()) refuse(scales);
    planes["offsets"] = biases->values;
    packed =
        packedAs(fmt::format("int{}:b{}:asym:{}", bits, groupSize, scaleOptionOf(scales.info.type)),
                 info, planes, scales.info.type);
  } else if (bits == 4 && holdsExponents(scales.info)) {
    packed = packedAs("mxfp4:planar", info, planes, DataType::BF16);
  }
  if (!packed)
    throw Undecodable(fmt::format("MLX's {}-bit groups of {} have no scheme", bits, groupSize));
  checkpoint.replace({&codes, &scales, biases}, std::move(*packed));
}

}  // namespace quantscope
