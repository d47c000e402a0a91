#include "engine/readers/quantized/quantized_checkpoint.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "engine/readers/quantized/bare_codes.h"
#include "engine/readers/quantized/conventions.h"

namespace quantscope {
namespace {

/// A way to store a quantized weight, told by the end of one tensor's name.
struct Convention {
  std::string_view marker;
  std::string_view codes;  ///< What ends the name of the codes in place of the marker.
  /// Takes the codes and the marking tensor. Throws Undecodable.
  void (*join)(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& marked);
  /// Each `quant_method` under which the names mean this, between spaces. Empty for any.
  std::string_view methods = {};
};

constexpr std::string_view kMultiplying =
    " compressed-tensors fp8 mxfp8 fbgemm_fp8 modelopt quark w8a8_fp8 w8a8_int8 blockwise_int8 ";

constexpr auto kConventions = std::to_array<Convention>({
    {".quant_state.bitsandbytes__nf4", "", joinBitsandbytes},
    {".quant_state.bitsandbytes__fp4", "", joinBitsandbytes},
    {"weight_packed", "weight_packed", joinPackedWeight, " compressed-tensors "},
    {"_scale", "", joinScaledWeight, kMultiplying},
    {"_scale_inv", "", joinScaledWeight, kMultiplying},
    {"scale_weight", "weight", joinScaledWeight, kMultiplying},
    {".scale", ".weight", joinScaledWeight, " fp8 "},
    {"_scales", "_blocks", joinBlocks, " mxfp4 "},
    {".scales", ".blocks", joinBlocks, " mxfp4 "},
    {".scales", ".weight", joinMlxWeight, " mlx "},
    {".trellis", ".trellis", joinExl3, " exl3 "},
    {".qzeros", ".qweight", joinGptqOrAwq, " gptq awq "},
    {".SCB", ".weight", joinBitsandbytesInt8},
    {"weight_scale_2", "weight", joinModelOptFloat4, " modelopt "},
});

bool isWideFloat(const TensorInfo& tensor) {
  return isFloating(tensor.type) && bytesOf(tensor.type) > 1;
}

void tryConvention(const Convention& convention, Checkpoint& checkpoint, StoredTensor& marked) {
  const std::string& name = marked.info.name;
  if (!name.ends_with(convention.marker) || checkpoint.find(name) != &marked) return;
  StoredTensor* codes = checkpoint.find(
      name.substr(0, name.size() - convention.marker.size()).append(convention.codes));
  if (codes == nullptr || codes->info.elements() == 0) return;
  // Only bitsandbytes gives its codes the type of the model's floats, if it is told to.
  if (isWideFloat(codes->info) && convention.join != joinBitsandbytes) return;
  try {
    if (!convention.methods.empty()) checkpoint.requireMethodAmong(convention.methods);
    convention.join(checkpoint, *codes, marked);
  } catch (const Undecodable& error) {
    const bool onePerWeight =
        codes->info.typeName.starts_with("float8") || convention.join == joinBitsandbytesInt8;
    markAsBareCodes(codes->info, onePerWeight ? BareCodes::OnePerWeight : BareCodes::Packed,
                    error.what());
  }
}

/// Keras has the inputs first, and packs its 4-bit kernels into int8 too.
void markKerasCodes(Contents& contents) {
  for (StoredTensor& tensor : contents.tensors) {
    TensorInfo& info = tensor.info;
    if ((info.type != DataType::I8 && info.type != DataType::U8) || info.shape.size() < 2) continue;
    markAsBareCodes(info, BareCodes::Packed, "Keras's own quantization is not supported");
  }
}

}  // namespace

bool isDecodedMethod(const std::string& method) {
  return method == "bitsandbytes" ||
         std::ranges::any_of(kConventions, [&](const Convention& known) {
           return known.methods.find(' ' + method + ' ') != std::string_view::npos;
         });
}

void joinQuantizedWeights(Contents& contents, const std::filesystem::path& file) {
  if (contents.format == "keras") return markKerasCodes(contents);
  const auto isPlain = [](const StoredTensor& tensor) {
    return isWideFloat(tensor.info) && !tensor.info.name.ends_with(".suh");
  };
  if (std::ranges::all_of(contents.tensors, isPlain)) return;
  Checkpoint checkpoint(contents, file);
  for (StoredTensor& marked : contents.tensors) {
    for (const Convention& convention : kConventions) tryConvention(convention, checkpoint, marked);
  }
  markStrayCodes(checkpoint);
  checkpoint.finish();
}

}  // namespace quantscope
