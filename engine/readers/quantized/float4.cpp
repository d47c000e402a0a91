#include <utility>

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
