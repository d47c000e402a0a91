#include <utility>

#include "engine/io/memory_source.h"
#include "engine/model/turn.h"
#include "engine/readers/quantized/conventions.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/readers/quantized/scaled_values.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::int64_t kMxBlock = 32;

bool hasFloat4Type(const StoredTensor& codes) { return codes.info.typeName == "float4_e2m1fn"; }

}  // namespace

std::vector<std::int64_t> float4ShapeOf(const StoredTensor& codes) {
  std::vector<std::int64_t> shape = codes.info.shape;
  if (!hasFloat4Type(codes)) shape.back() *= 2;
  return shape;
}

bool holdsFloat4(Checkpoint& checkpoint, const StoredTensor& codes, const StoredTensor& scales) {
  if (hasFloat4Type(codes)) return true;
  const DataType type = codes.info.type;
  const std::string& method = checkpoint.method();
  if ((type != DataType::I8 && type != DataType::U8) || method == "compressed-tensors")
    return false;
  // An FP8 checkpoint has no integer weights.
  if (method == "fp8" && type == DataType::I8) return true;

  std::vector<std::int64_t> blocks = float4ShapeOf(codes);
  if (blocks.back() % kMxBlock != 0) return false;
  blocks.back() /= kMxBlock;
  if (scales.info.shape != blocks) return false;
  if (holdsExponents(scales.info)) return true;
  if (method.empty() && type == DataType::I8 && !scales.info.name.ends_with("_scale")) {
    throw Undecodable("without its config.json it may be int8 or FP4");
  }
  return false;
}

void joinModelOptFloat4(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& multiplier) {
  constexpr std::int64_t kNvBlock = 16;
  const std::string& name = codes.info.name;
  if (codes.info.type != DataType::U8 || codes.info.shape.size() != 2)
    throw Undecodable("of ModelOpt's forms with a second scale, only NVFP4 matrices are supported");
  const TensorInfo info{.name = name, .shape = float4ShapeOf(codes)};
  StoredTensor& scales = checkpoint.require(name + "_scale");
  if (scales.info.type != DataType::F8E4M3 ||
      scales.info.shape != std::vector{info.shape[0], info.shape[1] / kNvBlock}) {
    refuse(scales);
  }
  requireArray(multiplier, DataType::F32, 1);
  const std::string smoothing = name.substr(0, name.rfind("weight")) + "pre_quant_scale";
  if (checkpoint.find(smoothing) != nullptr)
    throw Undecodable("it is not known how " + inQuotes(smoothing) + " applies to it");

  // Our scheme divides by a tensor's scale.
  const auto reciprocal = [stored = multiplier.values](std::int64_t, std::span<float> out) {
    out[0] = 1 / elementsOf<float>(stored, 0, 1)[0];
  };
  std::optional<StoredTensor> packed = packedAs("nvfp4", info,
                                                {{"codes", codes.values},
                                                 {"scales", scales.values},
                                                 {"tensor_scale", computed<float>(1, reciprocal)}},
                                                DataType::BF16);
  if (!packed) refuse(scales);
  checkpoint.replace({&codes, &scales, &multiplier}, std::move(*packed));
}

void joinBlocks(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales) {
  if (codes.info.type != DataType::U8) return;
  std::vector<std::int64_t> shape = scales.info.shape;
  shape.push_back(kMxBlock / 2);
  if (!holdsExponents(scales.info) || shape.size() < 3 || codes.info.shape != shape) refuse(scales);
  shape.pop_back();
  shape.back() *= kMxBlock;

  const std::string& name = codes.info.name;
  const TensorInfo info{.name = name.substr(0, name.size() - std::string_view("_blocks").size()),
                        .shape = shape};
  if (checkpoint.find(info.name) != nullptr)
    throw Undecodable(inQuotes(info.name) + " exists as well");
  std::optional<StoredTensor> packed = packedAs(
      "mxfp4:planar", info, {{"codes", codes.values}, {"scales", scales.values}}, DataType::BF16);
  if (!packed) refuse(scales);
  // transformers has the unquantized experts as [experts, inputs, outputs]. OpenAI's own files,
  // which say "NAME.blocks", do not.
  if (name.ends_with("_blocks") && shape.size() == 3) {
    packed->info.turn = transposition(transposition(shape).shape);
    packed->info.turned = true;
    packed->info.rearranged = "transposed";
  }
  checkpoint.replace({&codes, &scales}, std::move(*packed));
}

}  // namespace quantscope
